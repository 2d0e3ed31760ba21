import os
import shutil
from pathlib import Path

import pytest
from cluster_nodes import Cluster
from connector_support import HERE, Connector, run


@pytest.fixture
def connector(tmp_path, monkeypatch):
    """Every test ends with the check that the tiers are empty again."""
    connector = Connector(tmp_path)
    for name, value in connector.variables.items():
        monkeypatch.setenv(name, value)
    yield connector
    assert connector.staged_files() == []
    assert list(tmp_path.glob(".hcompress*")) == []


@pytest.fixture
def defaults(tmp_path, monkeypatch):
    """No configuration, in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HCOMPRESS_CONFIG", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def cluster(tmp_path):
    """Every test ends with the check that nothing is left on the nodes, nor beside the files."""
    cluster = Cluster(tmp_path)
    try:
        cluster.start()
        yield cluster
        assert cluster.staged_files() == []
        assert [path.name for path in tmp_path.rglob("*hcompress-*") if "disks" not in path.parts] == []
    finally:
        cluster.stop()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.h5"


class Hdf5:
    """An installation of HDF5, and the test programs built for it."""

    def __init__(self, prefix, build, launcher_options=()):
        self.prefix = prefix
        self.launcher_options = launcher_options
        self.build = build

    def program(self, name, *libraries):
        if self.prefix is None:
            return shutil.which(name) or pytest.skip(f"{name} was not built: it needs a parallel HDF5")
        program = self.build / name
        if not program.exists():
            source = HERE / f"{name}.cpp"
            paths = [f"-I{self.prefix}/include", f"-L{self.prefix}/lib", f"-Wl,-rpath,{self.prefix}/lib"]
            run(
                [
                    "c++",
                    "-std=c++20",
                    "-DOMPI_SKIP_MPICXX",
                    *paths,
                    source,
                    "-lhdf5",
                    "-lmpi",
                    "-pthread",
                    *libraries,
                    "-o",
                    program,
                ]
            )
            # The compiler puts its own environment first, which may have another MPI.
            run(["patchelf", "--force-rpath", "--set-rpath", self.prefix / "lib", program])
            assert f"{self.prefix}/lib/libhdf5.so" in run(["ldd", program]).stdout
        return program

    def on_ranks(self, count, name, *libraries):
        return [
            "mpirun" if self.prefix is None else self.prefix / "bin/mpirun",
            *self.launcher_options,
            "-n",
            count,
            self.program(name, *libraries),
        ]


@pytest.fixture(scope="session")
def hdf5_2(tmp_path_factory):
    prefix = os.environ.get("HCOMPRESS_HDF5_2")
    if not prefix:
        pytest.skip("no second HDF5: `./run test` installs one and sets HCOMPRESS_HDF5_2")
    return Hdf5(Path(prefix), tmp_path_factory.mktemp("hdf5-2"))


@pytest.fixture(scope="session")
def mpich(tmp_path_factory):
    prefix = os.environ.get("HCOMPRESS_MPICH")
    if not prefix:
        pytest.skip("no MPICH: `./run test` installs it and sets HCOMPRESS_MPICH")
    on_this_machine = (
        "-launcher",
        "fork",
        "-iface",
        "lo",
        "-genv",
        "UCX_TLS",
        "self,sm",
        "-genv",
        "FI_PROVIDER",
        "shm",
    )
    return Hdf5(Path(prefix), tmp_path_factory.mktemp("mpich"), on_this_machine)


@pytest.fixture(scope="session")
def hdf5_1():
    return Hdf5(None, None)


@pytest.fixture(params=["hdf5_1", "hdf5_2"])
def hdf5(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["hdf5_1", "mpich"], ids=["Open MPI", "MPICH"])
def either_mpi(request):
    return request.getfixturevalue(request.param)
