import shutil
import sys
from pathlib import Path

import pytest
from scene import Scene

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))  # for the throttle


@pytest.fixture(autouse=True)
def _workload():
    if not shutil.which("fault_workload"):
        pytest.skip("fault_workload was not built: it needs a parallel HDF5 and the netCDF library")


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path / "scene", drain="manual")
