"""Data that an earlier build left staged, in tests/frozen."""

import hashlib
import json
import shutil
import sys

import h5py
import pytest
from connector_support import HERE, Connector, run

FROZEN = HERE.parent / "frozen"
EXPECTED = json.loads((FROZEN / "expected.json").read_text())
READ = "import h5py, hashlib; f = h5py.File('file.h5'); print(hashlib.sha256(f['x'][...]).hexdigest()[:32])"


def read(path):
    with h5py.File(path) as file:
        return file["x"][()]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("staged-")])
@pytest.mark.parametrize("lost", ["ram", "disk"])
def test_either_frozen_replica_reads_and_drains(tmp_path, name, lost):
    shutil.copytree(FROZEN / name, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "tiers" / lost)
    with pytest.raises(OSError, match="filter returned failure" if name.endswith("gzip") else "hcompress drain"):
        read(tmp_path / "file.h5")
    connector, settings = Connector(tmp_path), {"HCOMPRESS_CONFIG": str(tmp_path / "config.json")}
    assert connector.run(sys.executable, "-c", READ, env=settings).stdout.strip() == EXPECTED[name]
    connector.run("hcompress", "drain", "file.h5", env=settings | {"HDF5_VOL_CONNECTOR": "native"})
    assert hashlib.sha256(read(tmp_path / "file.h5")).hexdigest()[:32] == EXPECTED[name]


def test_a_frozen_partner_completes_the_file(tmp_path):
    shutil.copytree(FROZEN / "partner-v1", tmp_path, dirs_exist_ok=True)
    with pytest.raises(OSError, match="hcompress drain"):
        read(tmp_path / "file.h5")
    run(["hcompress", "drain", "file.h5", "--config", "cluster.yaml"], cwd=tmp_path)
    assert hashlib.sha256(read(tmp_path / "file.h5")).hexdigest()[:32] == EXPECTED["partner-v1"]
