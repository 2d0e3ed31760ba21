"""hcompress doctor, in environments that are really broken."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from redis_server import RedisServer

import hcompress

SET_PATH = 'eval "$(hcompress env --filter-only)"'


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HCOMPRESS_CONFIG", "config.yaml")
    configure()


def configure(*tiers):
    Path("config.yaml").write_text(json.dumps({"tiers": tiers, "destination": {"bandwidth": "1MB/s"}}))


def prefix(variable):
    if variable not in os.environ:
        pytest.skip(f"`./run test` installs another HDF5 and sets {variable}")
    return os.environ[variable]


def doctor(*arguments, after="true", **changes):
    """Its report, once the shell has run `after`. A variable of None is unset."""
    variables = {name: value for name, value in (os.environ | changes).items() if value is not None}
    command = ["bash", "-ec", f'{after}\nhcompress doctor --json "$@"', "-", *map(str, arguments)]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=280)
    assert result.stderr == ""
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["problems"]) == (not report["ok"])
    return report


def column(report, key):
    return [host[key] for host in report["hdf5"]]


def remedies(report):
    return list(dict.fromkeys(problem["remedy"] for problem in report["problems"]))


def script(path, code):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{code}\n")
    path.chmod(0o755)
    return path


def test_a_healthy_environment(tmp_path):
    configure({"name": "disk", "path": "tier/{rank}", "capacity": "8MiB"})
    report = doctor("netCDF4", "ncdump", "--mpi")
    assert report["problems"] == report["notes"] == []
    assert column(report, "filter") == ["found"] * 2
    assert column(report, "connector") == column(report, "mpi_job") == ["works"] * 2
    assert all(Path(library).is_relative_to(os.path.realpath(sys.prefix)) for library in column(report, "library"))
    assert report["launcher"]["family"] == "Open MPI"
    assert [tier["usable"] for tier in report["tiers"]] == [True]
    assert not list(tmp_path.glob(".*"))
    assert not list(tmp_path.glob("tier/0/*kept*"))


def test_the_tables_and_an_unknown_name():
    variables = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    result = subprocess.run(["hcompress", "doctor", "h5dump"], env=variables, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"Problem: h5dump: does not find the filter\n    {SET_PATH}\n" in result.stdout
    result = subprocess.run(["hcompress", "doctor", "no-such-tool"], capture_output=True, text=True)
    assert (result.returncode, "'no-such-tool' is no program" in result.stderr) == (1, True)


def test_its_lines_mend_the_variables():
    changes = {"HDF5_PLUGIN_PRELOAD": "::", "HDF5_VOL_CONNECTOR": "absent", "HCOMPRESS_THREADS": "many"}
    lines = remedies(doctor("h5dump", **changes))
    assert lines == [f"unset {name}" for name in changes]
    assert doctor("h5dump", after="\n".join(lines), **changes)["ok"]


def test_a_selected_connector_out_of_reach():
    changes = {"HDF5_PLUGIN_PATH": None, "HDF5_VOL_CONNECTOR": "hcompress"}
    report = doctor("h5py", **changes)
    assert column(report, "filter") + column(report, "connector") == ["after import", "not found"]
    assert [problem["remedy"] for problem in report["problems"]] == [SET_PATH]
    assert doctor("h5dump", after=SET_PATH, **changes)["ok"]


def test_old_and_new_libraries():
    tools = [f"{prefix(name)}/bin/h5dump" for name in ("HCOMPRESS_HDF5_1_10", "HCOMPRESS_HDF5_2")]
    report = doctor(*tools)
    assert [version[:2] for version in column(report, "version")] == ["1.", "2."]
    assert (column(report, "connector"), report["ok"]) == (["unsupported", "works"], True)
    # The old one gives up at a directory that is missing, and ignores a connector.
    report = doctor(tools[0], HDF5_PLUGIN_PATH=f"missing:{hcompress.PLUGIN_PATH}", HDF5_VOL_CONNECTOR="hcompress")
    assert remedies(report) == [SET_PATH, "unset HDF5_VOL_CONNECTOR"]


def test_the_launcher_of_another_mpi():
    library = next(Path(prefix("HCOMPRESS_MPICH")).glob("lib/libhdf5.so.*"))
    (problem,) = doctor(library, "--mpi")["problems"]
    assert "has MPICH" in problem["text"] and "is Open MPI's" in problem["text"]
    assert column(doctor(library, "--mpi", after=problem["remedy"]), "mpi_job") == ["works"]


def test_a_launcher_whose_ranks_start_alone(tmp_path):
    script(tmp_path / "mpiexec", '[ "$1" = --version ] || { shift 2; exec "$@"; }')
    (problem,) = doctor("h5dump", "--mpi", PATH=f"{tmp_path}:{os.environ['PATH']}")["problems"]
    assert "each rank started alone" in problem["text"]


def test_tools_that_hang_crash_or_do_nothing(tmp_path):
    causes = {"exec sleep 600": "did not answer within 2 s", "kill -SEGV $$": "crashed", "true": "printed no values"}
    tools = [script(tmp_path / str(number) / "h5dump", code) for number, code in enumerate(causes)]
    report = doctor(*tools, "--timeout", 2)
    assert column(report, "filter") == ["fails"] * 3
    for cause, problem in zip(causes.values(), report["problems"][:3], strict=True):
        assert cause in problem["text"]


def test_another_copy_of_the_filter_is_named(tmp_path):
    shutil.copytree(Path(hcompress.PLUGIN_PATH).parent, tmp_path / "hcompress")
    for library in Path(hcompress.PLUGIN_PATH).parents[1].glob("libhcompress.so*"):
        (tmp_path / library.name).symlink_to(library)
    (note,) = doctor("h5dump", HDF5_PLUGIN_PATH=str(tmp_path / "hcompress/plugins"))["notes"]
    assert f"another copy of the filter, {tmp_path}" in note["text"]


def test_a_bad_configuration():
    Path("bad.yaml").write_text("priorty: fast\n")
    (problem,) = doctor("true", HDF5_VOL_CONNECTOR="hcompress config=bad.yaml")["problems"]
    assert "priorty" in problem["text"]
    assert problem["remedy"].endswith(" bad.yaml")


def test_each_tier_is_tried(tmp_path):
    Path("file").touch()
    with RedisServer() as server:
        places = {"good": {"path": "good"}, "blocked": {"path": "file/tier"}, "server": {"url": server.url}}
        places["gone"] = {"url": f"{server.url}-gone"}
        configure(*({"name": name, "capacity": "900TiB", **place} for name, place in places.items()))
        report = doctor("true")
    assert [tier["usable"] for tier in report["tiers"]] == [True, False, True, False]
    assert [problem["subject"] for problem in report["problems"]] == ["tier blocked", "tier gone"]
    assert "its file system has only" in report["notes"][-1]["text"]


def test_a_full_tier():
    configure({"name": "small", "path": "tier", "capacity": "2MiB"})
    hcompress.put("noise", os.urandom(1_500_000), config="config.yaml")
    assert [problem["text"] for problem in doctor("true")["problems"]] == ["is full"]


def test_the_file_of_a_dead_writer():
    configure({"name": "disk", "path": "tier", "capacity": "64MiB", "bandwidth": "5GB/s"})
    code = "import h5py, numpy, os; f = h5py.File('a.h5', 'w'); f['x'] = numpy.arange(1e5); f.flush(); os._exit(0)"
    subprocess.run(["hcompress", "run", "--drain", "manual", "--", sys.executable, "-c", code], check=True)
    (problem,) = doctor("true")["problems"]
    assert "its writer died" in problem["text"]
    subprocess.run(problem["remedy"], shell=True, check=True)
    with h5py.File("a.h5") as file:
        assert file["x"][-1] == 99_999
