"""The wheel, pip and the CMake package. The compiler's cache spares them nearly all of the build."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import hcompress

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
BUILD = Path(hcompress.PLUGIN_PATH).parents[2]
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


def run(*words, check=True, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=1500, **options)
    assert not check or result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def is_ours(path):
    return any(Path(path).resolve().is_relative_to(Path(root).resolve()) for root in (sys.prefix, CHECKOUT))


class Installation:
    """A virtual environment, used with none of our variables."""

    def __init__(self, directory, python, *options):
        self.directory = directory
        self.prefix = directory / "my venv"
        run(python, "-m", "venv", "--without-pip", *options, self.prefix)

    def install(self, *words):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        # The same names as in the main build, or the cache would take them for other compilers.
        variables |= {"CC": f"{sys.prefix}/bin/cc", "CXX": f"{sys.prefix}/bin/c++"}
        pip = (sys.executable, "-m", "pip", "--python", self.prefix / "bin/python")
        run(*pip, "install", "--no-compile", *words, env=variables)

    def run(self, *words, **variables):
        variables |= {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "HOME": str(self.directory)}
        return run(*words, cwd=self.directory, env=variables | {"TMPDIR": str(self.directory)}).stdout

    def check_connector(self):
        (self.directory / "tiers.yaml").write_text(
            "tiers: [{path: tier, capacity: 1g, bandwidth: 1GB/s}]\ndestination: {bandwidth: 10MB/s}"
        )
        command = ("hcompress", "run", "--json", "--config", "tiers.yaml", "--", "python", "-c", UNMODIFIED_PROGRAM)
        totals = json.loads(self.run(*command))
        assert totals["ratio"] > 10
        assert totals["tiers"][0]["stored_bytes"] == totals["stored_bytes"]
        self.run("python", "-c", CHECK_ITS_FILE)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return Path(run(CHECKOUT / "run", "wheel", tmp_path_factory.mktemp("dist")).stdout.strip())


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    """With the machine's own Python, and PyPI's h5py and netCDF4."""
    candidates = filter(None, (shutil.which("python3", path=folder) for folder in ("/usr/bin", *os.get_exec_path())))
    for python in candidates:
        probe = run(python, "-I", "-c", "import sys, venv; assert sys.version_info >= (3, 10)", check=False)
        if probe.returncode == 0 and not is_ours(python):
            installation = Installation(tmp_path_factory.mktemp("user"), python)
            installation.install(wheel, "netCDF4")
            return installation
    pytest.skip("this machine has no Python 3.10 outside the build environment")


@pytest.mark.parametrize("order", ["hcompress h5py netCDF4", "netCDF4 hcompress", "h5py netCDF4 hcompress"])
def test_the_wheel_serves_h5py_and_netcdf4_in_one_process(from_wheel, order):
    loaded = from_wheel.run("python", shutil.copy(HERE / "main_job.py", from_wheel.directory), *order.split())
    libraries = loaded.splitlines()
    assert [path for path in libraries if is_ours(path)] == []
    assert len([path for path in libraries if "/libhdf5-" in path]) == 2
    assert len([path for path in libraries if "/libstdc++" in path]) == 1


def test_the_wheels_connector_serves_an_unmodified_program(from_wheel):
    from_wheel.check_connector()


def test_the_wheels_connector_serves_an_mpi_program(from_wheel):
    programs = [shutil.which(name) or pytest.skip(f"no {name}") for name in ("mpirun", "vpic_io")]
    on_this_machine = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PRTE_"))}
    command = ("hcompress", "run", "--json", "--", programs[0], "-n", "2", programs[1], "particles.h5")
    assert json.loads(from_wheel.run(*command, **on_this_machine).splitlines()[-1])["ratio"] > 1.5


def test_the_wheel_drains_what_was_left_staged(from_wheel):
    (from_wheel.directory / "manual.yaml").write_text(
        "tiers: [{path: kept, capacity: 1g, bandwidth: 1GB/s}]\ndestination: {bandwidth: 10MB/s}\ndrain: manual"
    )
    from_wheel.run("hcompress", "run", "python", "-c", UNMODIFIED_PROGRAM, HCOMPRESS_CONFIG="manual.yaml")
    (report,) = json.loads(from_wheel.run("hcompress", "drain", "--json", "--config", "manual.yaml"))["files"]
    assert report["filled_chunks"] > 0
    from_wheel.run("python", "-c", CHECK_ITS_FILE)


def test_the_wheel_repacks_a_file(from_wheel):
    from_wheel.run("python", "-c", UNMODIFIED_PROGRAM.replace("plain.h5", "old.h5"))
    (from_wheel.directory / "plain.h5").unlink(missing_ok=True)
    from_wheel.run("hcompress", "repack", "old.h5", "plain.h5")
    from_wheel.run("hcompress", "verify", "plain.h5")
    from_wheel.run("python", "-c", CHECK_ITS_FILE)


@pytest.mark.usefixtures("wheel")
def test_the_wheel_takes_no_state_from_the_static_cxx_runtime():
    """A second set of locales or of exceptions in flight would disagree with the machine's."""
    libraries = list(CHECKOUT.glob("build-wheel/lib/**/*.so"))
    assert len(libraries) == 3
    symbols = run("nm", "--demangle", "--defined-only", *libraries).stdout
    for state in ("__cxa_get_globals", "std::locale::_S_classic", "generic_category_instance"):
        assert state not in symbols


def test_importing_the_wheel_is_enough_for_a_selected_connector(from_wheel):
    (from_wheel.directory / "plain.h5").unlink(missing_ok=True)
    (from_wheel.directory / "none.yaml").write_text("tiers: []\ndestination: {bandwidth: 10MB/s}")
    program = "import hcompress" + UNMODIFIED_PROGRAM
    from_wheel.run("python", "-c", program, HDF5_VOL_CONNECTOR="hcompress config=none.yaml")
    from_wheel.run("python", "-c", CHECK_ITS_FILE)


def test_the_wheel_has_the_licence_of_each_library(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    licensed = " ".join(name.split("/")[3] for name in names if "/licenses/bundled/" in name)
    bundled = [Path(name).name.split("-")[0] for name in names if name.startswith("hcompress.libs/lib")]
    assert "libzstd" in bundled
    for library in [*bundled, "eigen", "nlohmann_json"]:
        assert {"libbz2": "bzip2", "libhwy_contrib": "hwy", "libisal": "isa-l"}.get(
            library, library.removeprefix("lib")
        ) in licensed


def test_pip_builds_against_the_environment(tmp_path):
    installation = Installation(tmp_path, sys.executable, "--system-site-packages")
    # Beside the main build, where a cache of relative paths also finds its objects.
    installation.install(f"--config-settings=build-dir={CHECKOUT / 'build-pip'}", CHECKOUT)
    assert str(installation.prefix) in installation.run("python", "-c", "import hcompress as h; print(h.PLUGIN_PATH)")
    installation.check_connector()


@pytest.mark.skipif(not os.environ.get("HCOMPRESS_LONG_TESTS"), reason="compiles everything: set HCOMPRESS_LONG_TESTS")
def test_pip_builds_from_git(tmp_path):
    installation = Installation(tmp_path, sys.executable, "--system-site-packages")
    commit = run("git", "-C", CHECKOUT, "rev-parse", "HEAD").stdout.strip()
    installation.install(f"git+{CHECKOUT.as_uri()}@{commit}")
    installation.check_connector()


def test_every_missing_library_is_named(tmp_path):
    forgetful = tmp_path / "pkg-config"
    forgetful.write_text('#!/bin/sh\ncase "$*" in *zstd* | *blosc* | *hwy*) exit 1;; esac\nexec pkg-config "$@"\n')
    forgetful.chmod(0o755)
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in ("Snappy", "HDF5")]
    hidden += [f"-DPKG_CONFIG_EXECUTABLE={forgetful}", f"-DCMAKE_PREFIX_PATH={sys.prefix}"]
    result = run("cmake", "-S", CHECKOUT, "-B", tmp_path / "build", *hidden, check=False)
    assert result.returncode == 1
    for package in ("libhdf5-dev", "libsnappy-dev", "libzstd-dev", "libblosc-dev", "libhwy-dev"):
        assert package in result.stderr
    assert "liblz4-dev" not in result.stderr


def test_a_c_project_finds_the_installed_package_after_it_has_moved(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    configured = run("cmake", "-S", HERE / "consumer", "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert 0 < int(run(tmp_path / "build/consumer").stdout) < 80_000
    plugins = Path(configured.stdout.split("plugins: ")[1].splitlines()[0])
    for binary in (tmp_path / "build/consumer", plugins / "libhcompress_filter.so"):
        assert f"libhcompress.so.0 => {prefix}/" in run("ldd", binary).stdout
