"""The wheel, the sdist and the CMake package. The compiler's cache spares them nearly all of the build."""

import json
import os
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import tomllib
from package_support import CHECK_ITS_FILE, CHECKOUT, HERE, UNMODIFIED_PROGRAM, Installation, run

import hcompress

BUILD = Path(hcompress.PLUGIN_PATH).parents[2]


def is_ours(path):
    return any(Path(path).resolve().is_relative_to(Path(root).resolve()) for root in (sys.prefix, CHECKOUT))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    """With the machine's own Python, and PyPI's h5py and netCDF4."""
    candidates = filter(None, (shutil.which("python3", path=folder) for folder in ("/usr/bin", *os.get_exec_path())))
    for python in candidates:
        probe = run(python, "-I", "-c", "import sys, venv; assert sys.version_info >= (3, 10)", check=False)
        if probe.returncode == 0 and not is_ours(python):
            installation = Installation(tmp_path_factory.mktemp("user"))
            installation.make_venv(python)
            installation.install(wheel, "netCDF4")
            installation.check_its_plugins_are_its_own()
            return installation
    pytest.skip("this machine has no Python 3.10 outside the build environment")


def test_auditwheel_agrees_with_the_wheels_tag(wheel):
    tag = f"manylinux_2_28_{os.uname().machine}"
    assert wheel.name.endswith(f"-py3-none-{tag}.whl")
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    assert f'is consistent with the following platform tag: "{tag}"' in verdict


@pytest.mark.parametrize("order", ["hcompress h5py netCDF4", "netCDF4 hcompress", "h5py netCDF4 hcompress"])
def test_the_wheel_serves_h5py_and_netcdf4_in_one_process(from_wheel, order):
    loaded = from_wheel.run("python", shutil.copy(HERE / "main_job.py", from_wheel.directory), *order.split())
    libraries = loaded.splitlines()
    assert [path for path in libraries if is_ours(path)] == []
    assert len([path for path in libraries if "/libhdf5-" in path]) == 2
    assert len([path for path in libraries if "/libstdc++" in path]) == 1


def test_the_wheels_connector_serves_an_unmodified_program(from_wheel):
    from_wheel.check_connector()


def test_the_wheels_connector_serves_an_mpi_job(from_wheel, mpi):
    from_wheel.check_mpi_job(mpi)


def test_the_wheel_drains_what_was_left_staged(from_wheel):
    (from_wheel.directory / "manual.yaml").write_text(
        "tiers: [{path: kept, capacity: 1g, bandwidth: 1GB/s}]\ndestination: {bandwidth: 10MB/s}\ndrain: manual"
    )
    from_wheel.run("hcompress", "run", "python", "-c", UNMODIFIED_PROGRAM, HCOMPRESS_CONFIG="manual.yaml")
    (report,) = json.loads(from_wheel.run("hcompress", "drain", "--json", "--config", "manual.yaml"))["files"]
    assert report["filled_chunks"] > 0
    from_wheel.run("python", "-c", CHECK_ITS_FILE)


def test_the_wheel_repacks_a_file(from_wheel):
    from_wheel.check_repack()


@pytest.mark.usefixtures("wheel")
def test_the_wheel_takes_no_state_from_the_static_cxx_runtime():
    """A second set of locales or of exceptions in flight would disagree with the machine's."""
    libraries = list(CHECKOUT.glob("build-wheel/lib/**/*.so"))
    assert "libhcompress.so" in [path.name for path in libraries]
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
    bundled = [name for name in bundled if not name.startswith("libhcompress")]
    for library in [*bundled, "eigen", "nlohmann_json"]:
        assert {"libbz2": "bzip2", "libhwy_contrib": "hwy", "libisal": "isa-l"}.get(
            library, library.removeprefix("lib")
        ) in licensed


def test_the_sdist_holds_the_source_and_nothing_built(sdist):
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    listed = run("git", "-C", CHECKOUT, "ls-files", "--cached", "--others", "--exclude-standard", check=False)
    if listed.returncode != 0:
        pytest.skip("this is not a git checkout")
    # That folder stands in for an installation, and only in a checkout.
    sources = [
        name for name in listed.stdout.splitlines() if not name.startswith("python/hcompress_checkout.dist-info/")
    ]
    assert held == {name for name in sources if (CHECKOUT / name).is_file()} | {"PKG-INFO"}


def test_every_package_has_the_same_version():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"project\(hcompress VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text()) == [version]
    assert re.findall(r'version: "(.*)"', (CHECKOUT / "packaging/conda/recipe.yaml").read_text()) == [version]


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
