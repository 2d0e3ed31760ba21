"""The wheel on the oldest system that its tag allows: glibc 2.28, from the compiler's sysroot, and GCC 7's C++ runtime.

Programs are given that glibc's loader, so the processes that they start are on it too.
"""

import copy
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from package_support import HERE, Installation, MpiPrograms, run

RUNTIME = Path(f"{sys.prefix}-wheel/lib").resolve()
CXX_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1")
C_LIBRARIES = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1", "libm.so.6", "libresolv.so.2")
# Each leads to an exception, or to a part of the C++ library that GCC 7 did not have.
BAD_CONFIGURATIONS = {
    "tiers: [": "end of sequence",
    "tiers: [{path: tier, capacity: 1.5 heaps}]": "capacity",
    "weights: {ratio: 1e999}": "ratio",
}


@pytest.fixture(scope="module")
def glibc() -> Path:
    folder = Path(run("cc", "-print-sysroot").stdout.strip(), "lib64").resolve()
    assert "version 2.28" in run(folder / "ld-linux-x86-64.so.2", folder / "libc.so.6").stdout
    return folder


def move_onto(glibc: Path, program: Path, folders: list[Path], libraries: tuple[str, ...]) -> None:
    """The program loads the libraries itself, before another's search path can lead to newer ones."""
    run("patchelf", *(word for name in libraries for word in ("--add-needed", name)), program)
    run("patchelf", "--force-rpath", "--set-rpath", os.pathsep.join(map(str, [glibc, *folders])), program)
    run("patchelf", "--set-interpreter", glibc / "ld-linux-x86-64.so.2", program)


@pytest.fixture(scope="module")
def old_system(wheel: Path, glibc: Path, tmp_path_factory: pytest.TempPathFactory) -> Installation:
    installation = Installation(tmp_path_factory.mktemp("old"))
    installation.make_venv(sys.executable, "--copies")
    python = installation.prefix / "bin/python"
    move_onto(glibc, python, [RUNTIME, Path(sys.prefix, "lib")], C_LIBRARIES + CXX_LIBRARIES)
    # pip runs there too, and so takes only wheels for that glibc.
    installation.install(wheel, "netCDF4")
    return installation


def test_every_codec_runs_with_only_the_old_libraries(old_system: Installation, glibc: Path) -> None:
    job = shutil.copy(HERE / "main_job.py", old_system.directory)
    loaded = [Path(line) for line in old_system.run("python", job, LD_BIND_NOW="1").splitlines()]
    assert [path for path in loaded if path.name.startswith(("libc-", "libc."))] == [glibc / "libc-2.28.so"]
    assert [path for path in loaded if path.name.startswith("libstdc++")] == [(RUNTIME / CXX_LIBRARIES[0]).resolve()]
    assert [path for path in loaded if path.name.startswith("libgcc_s")] == [RUNTIME / CXX_LIBRARIES[1]]
    assert [path for path in loaded if ".so" in path.name and path.parts[1] in ("usr", "lib", "lib64")] == []


def test_it_repacks_a_file(old_system: Installation) -> None:
    old_system.check_repack()


def test_the_connector_serves_an_unmodified_program(old_system: Installation) -> None:
    old_system.check_connector()


@pytest.mark.parametrize(("text", "cause"), BAD_CONFIGURATIONS.items())
def test_errors_arrive(old_system: Installation, tmp_path: Path, text: str, cause: str) -> None:
    (tmp_path / "bad.yaml").write_text(text)
    result = run(old_system.prefix / "bin/hcompress", "env", "--config", tmp_path / "bad.yaml", check=False, env={})
    assert result.returncode > 0
    assert cause in result.stderr


def test_it_writes_the_same_bytes(old_system: Installation) -> None:
    program = """
import hashlib, json, hcompress, numpy
walk = numpy.cumsum(numpy.arange(60_000) ** 2 % 13 - 6) / 7
arrays = [walk.astype(kind).reshape(200, 300) for kind in ("f2", "f4", "f8", "i4")]
chunks = [hcompress.compress(array, priority=name) for array in arrays for name in ("fast", "balanced", "archive")]
print(json.dumps([hashlib.sha256(chunk).hexdigest() for chunk in chunks]))
"""
    assert json.loads(old_system.run("python", "-c", program)) == json.loads(run(sys.executable, "-c", program).stdout)


def test_mpi_ranks_run_on_the_old_glibc(
    old_system: Installation, glibc: Path, mpi: MpiPrograms, tmp_path: Path
) -> None:
    """With their own C++ runtime, which conda-forge's MPI needs."""
    moved = copy.copy(mpi)
    moved.writer, moved.reader = (Path(shutil.copy(program, tmp_path)) for program in (mpi.writer, mpi.reader))
    for program in (moved.writer, moved.reader):
        move_onto(glibc, program, [Path(run("patchelf", "--print-rpath", program).stdout.strip())], C_LIBRARIES)
    old_system.check_mpi_job(moved)
