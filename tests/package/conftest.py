import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("package_support")
from package_support import CHECKOUT, MpiPrograms, run  # noqa: E402

MPICH_ON_THIS_MACHINE = "-launcher fork -iface lo -genv UCX_TLS self,sm -genv FI_PROVIDER shm"


@pytest.fixture(scope="session")
def distributions(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    return list(map(Path, run(CHECKOUT / "run", "wheel", tmp_path_factory.mktemp("dist")).stdout.splitlines()))


@pytest.fixture(scope="session")
def wheel(distributions: list[Path]) -> Path:
    return distributions[0]


@pytest.fixture(scope="session")
def sdist(distributions: list[Path]) -> Path:
    return distributions[1]


@pytest.fixture(scope="session")
def open_mpi(tmp_path_factory: pytest.TempPathFactory) -> MpiPrograms:
    return MpiPrograms(Path(sys.prefix), tmp_path_factory.mktemp("open-mpi"))


@pytest.fixture(scope="session")
def mpich(tmp_path_factory: pytest.TempPathFactory) -> MpiPrograms:
    prefix = os.environ.get("HCOMPRESS_MPICH") or pytest.skip("`./run test` installs MPICH and sets HCOMPRESS_MPICH")
    return MpiPrograms(Path(prefix), tmp_path_factory.mktemp("mpich"), *MPICH_ON_THIS_MACHINE.split())


@pytest.fixture(params=["open_mpi", "mpich"])
def mpi(request: pytest.FixtureRequest) -> MpiPrograms:
    return request.getfixturevalue(request.param)
