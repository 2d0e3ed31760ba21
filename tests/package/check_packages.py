"""`./run test packages`: the ways to install that compile everything anew."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from package_support import CHECKOUT, Installation, MpiPrograms, run


def install_with_pip(installation: Installation, source: object) -> None:
    installation.make_venv(sys.executable)
    # With paths relative to pip's copy of the source, the sdist and the clone share one compilation.
    scratch = installation.directory / "scratch"
    scratch.mkdir()
    relative = {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch)}
    installation.install("--no-cache-dir", "--config-settings=build-dir=build-pip", source, **relative)


def install_with_conda(installation: Installation) -> None:
    """Building also runs the recipe's own tests."""
    # The user's own, which knows the site's proxies and certificates.
    installer = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    assert installer, "installing the conda packages needs micromamba, mamba or conda on PATH"
    tools = Path(os.environ["HCOMPRESS_CONDA_TOOLS"], "bin")
    channel = CHECKOUT / "build-conda"
    shutil.rmtree(channel, ignore_errors=True)
    channel.mkdir()
    ours = ("HDF5_", "HCOMPRESS_", "PYTHON", "CONDA_PREFIX")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    variables |= {"PATH": f"{tools}:/usr/bin:/bin", "CMAKE_CXX_COMPILER_LAUNCHER": f"{sys.prefix}/bin/ccache"}
    recipe = ("--recipe", CHECKOUT / "packaging/conda", "--channel", "conda-forge", "--output-dir", channel)
    # The same paths each time, and the variables of the compiler's cache, so that only the first run compiles.
    cached = ("--no-build-id", "--env-isolation", "none")
    run(tools / "rattler-build", "build", *recipe, *cached, env=variables, timeout=3600)
    channels = ("--override-channels", "--channel", channel, "--channel", "conda-forge")
    run(installer, "create", "--yes", "--prefix", installation.prefix, *channels, "hcompress", env=variables)


@pytest.fixture(scope="module", params=["sdist", "git", "conda"])
def installed(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Installation:
    installation = Installation(tmp_path_factory.mktemp(request.param))
    if request.param == "sdist":
        install_with_pip(installation, request.getfixturevalue("sdist"))
    elif request.param == "git":
        commit = run("git", "-C", CHECKOUT, "rev-parse", "HEAD").stdout.strip()
        install_with_pip(installation, f"git+{CHECKOUT.as_uri()}@{commit}")
    else:
        install_with_conda(installation)
    installation.check_its_plugins_are_its_own()
    return installation


def test_it_repacks_a_file(installed: Installation) -> None:
    installed.check_repack()


def test_the_connector_serves_an_unmodified_program(installed: Installation) -> None:
    installed.check_connector()


def test_the_connector_serves_an_mpi_job(installed: Installation, mpi: MpiPrograms) -> None:
    installed.check_mpi_job(mpi)
