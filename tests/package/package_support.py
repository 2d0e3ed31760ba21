"""An installed hcompress, used as its owner would, and what any installation must be able to do."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
# The same names as in the main build, or the cache would take them for other compilers.
COMPILERS = {"CC": f"{sys.prefix}/bin/cc", "CXX": f"{sys.prefix}/bin/c++"}
TIERS = "tiers: [{path: tier, capacity: 1g, bandwidth: 1GB/s}]\ndestination: {bandwidth: 10MB/s}"
UNMODIFIED_PROGRAM = """
import h5py, numpy
with h5py.File("plain.h5", "w") as file:
    file["x"] = numpy.arange(1e6)
"""
CHECK_ITS_FILE = """
import h5py, hcompress, numpy
with h5py.File("plain.h5") as file:
    assert hcompress.options_of(file["x"]) is not None
    numpy.testing.assert_array_equal(file["x"], numpy.arange(1e6))
"""
CHECK_THE_PARTICLES = """
import h5py, hcompress
with h5py.File("particles.h5") as file:
    datasets = [dataset for step in file.values() for dataset in step.values()]
    assert all(hcompress.options_of(dataset) is not None for dataset in datasets)
    print(sum(dataset.nbytes for dataset in datasets))
"""


def run(*words: object, check: bool = True, timeout: float = 1500, **options) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=timeout, **options)
    assert not check or result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


class MpiPrograms:
    """The two examples, built with an environment's MPI and HDF5. They know nothing of hcompress."""

    def __init__(self, prefix: Path, directory: Path, *launcher_options: str) -> None:
        self.launcher = [prefix / "bin/mpirun", *launcher_options, "-n", 2]
        self.writer, self.reader = directory / "vpic_io", directory / "bdcats_io"
        for program in (self.writer, self.reader):
            sources = [CHECKOUT / f"examples/{name}.c" for name in (program.name, "job", "particles")]
            paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
            run("cc", *paths, *sources, "-lhdf5", "-lmpi", "-lm", "-o", program)
            # The compiler puts its own environment first, which may have another MPI.
            run("patchelf", "--force-rpath", "--set-rpath", prefix / "lib", program)
            assert f"{prefix}/lib/libmpi.so" in run("ldd", program).stdout


class Installation:
    """An environment outside the checkout, used with none of our variables."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.prefix = directory / "my-env"
        (directory / "tiers.yaml").write_text(TIERS)

    def make_venv(self, python: str, *options: str) -> None:
        self.prefix = self.directory / "my venv"
        run(python, "-m", "venv", "--without-pip", *options, self.prefix)

    def install(self, *words: object, **variables: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        pip = (sys.executable, "-m", "pip", "--python", self.prefix / "bin/python")
        run(*pip, "install", "--no-compile", *words, env=inherited | COMPILERS | variables, timeout=3600)

    def run(self, *words: object, **variables: str) -> str:
        variables |= {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "HOME": str(self.directory)}
        return run(*words, cwd=self.directory, env=variables | {"TMPDIR": str(self.directory)}, timeout=300).stdout

    def through_connector(self, *words: object, **variables: str) -> dict:
        """The totals of a program whose data all went through the tier."""
        printed = self.run("hcompress", "run", "--json", "--config", "tiers.yaml", "--", *words, **variables)
        totals = json.loads(printed.splitlines()[-1])
        assert totals["tiers"][0]["stored_bytes"] == totals["stored_bytes"] > 0
        return totals

    def check_its_plugins_are_its_own(self) -> None:
        plugins = self.run("python", "-c", "import hcompress; print(hcompress.PLUGIN_PATH)")
        assert Path(plugins.strip()).is_relative_to(self.prefix.resolve())

    def check_repack(self) -> None:
        self.run("python", "-c", UNMODIFIED_PROGRAM.replace("plain.h5", "old.h5"))
        old, new = self.directory / "old.h5", self.directory / "plain.h5"
        new.unlink(missing_ok=True)
        self.run("hcompress", "repack", old, new)
        self.run("hcompress", "verify", new)
        self.run("python", "-c", CHECK_ITS_FILE)
        assert new.stat().st_size < old.stat().st_size / 10

    def check_connector(self) -> None:
        assert self.through_connector("python", "-c", UNMODIFIED_PROGRAM)["ratio"] > 10
        self.run("python", "-c", CHECK_ITS_FILE)

    def check_mpi_job(self, mpi: MpiPrograms) -> None:
        """Two ranks write through the connector, and two read and check every value with the filter alone."""
        on_this_machine = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PRTE_"))}
        job = ("particles.h5", "--particles", 200_000, "--steps", 2)
        (self.directory / job[0]).unlink(missing_ok=True)
        totals = self.through_connector(*mpi.launcher, mpi.writer, *job, **on_this_machine)
        assert totals["ratio"] > 1.5
        assert totals["raw_bytes"] == int(self.run("python", "-c", CHECK_THE_PARTICLES)) == 2 * 200_000 * 2 * 32
        with_filter = ("sh", "-c", 'eval "$(hcompress env --filter-only)" && exec "$@"', "sh")
        assert "read and checked" in self.run(*with_filter, *mpi.launcher, mpi.reader, job[0], **on_this_machine)
