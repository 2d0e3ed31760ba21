"""hcompress verify."""

import json
import os
import subprocess
import sys

import h5py
import pytest
from archive_samples import field, overwrite_chunk, pending_marker, simple_file, zoo

import hcompress

PIPELINES = {
    "hcompress": {**hcompress.Filter()},
    "hcompress and fletcher32": {**hcompress.Filter(), "fletcher32": True},
    "gzip": {"compression": "gzip", "shuffle": True},
    "fletcher32": {"fletcher32": True},
}


def places(report):
    return [(problem["dataset"], problem["chunk"]) for problem in report["files"][0]["problems"]]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_each_bad_chunk_is_named(hc, pipeline):
    simple_file("a.h5", 100, 210, chunks=(10, 50), **PIPELINES[pipeline])
    assert "a.h5: OK: 1 datasets, 50 chunks" in hc("verify", "a.h5").out
    for corner in ((0, 50), (90, 200)):
        overwrite_chunk("a.h5", "x", corner, b"rot", 60)
    assert places(hc("verify", "a.h5", "--json", status=1).json) == [("/x", [0, 50]), ("/x", [90, 200])]
    assert "a.h5: /x, the chunk at (90, 200): " in hc("verify", "a.h5", status=1).out


def test_coordinates_are_right_where_hdf5_lists_them_wrongly(hc):
    with h5py.File("a.h5", "w", libver="latest") as file:
        dataset = file.create_dataset("x", (40, 60), "f4", maxshape=(40, None), chunks=(10, 10), **hcompress.Filter())
        dataset[10:20, 30:40], dataset[30:, :10] = field(10, 10), field(10, 10, seed=1)
    overwrite_chunk("a.h5", "x", (10, 30), b"rot", 60)
    assert places(hc("verify", "a.h5", "--json", status=1).json) == [("/x", [10, 30])]
    assert "the chunk at (10, 30)" in hc("inspect", "a.h5", status=1).err


def test_a_sound_file_of_everything_passes_and_says_what_has_no_checksum(hc, tmp_path):
    zoo(tmp_path / "a.h5", "latest", True)
    report = hc("verify", "a.h5", "--json").json["files"][0]
    assert report["ok"] and 0 < report["unprotected_bytes"] < report["stored_bytes"]


def test_a_marker_without_staged_data_is_bad(hc):
    simple_file("a.h5", chunks=(50, 200), **hcompress.Filter())
    overwrite_chunk("a.h5", "x", (50, 0), pending_marker())
    report = hc("verify", "a.h5", "--json", status=1).json
    assert places(report) == [("/x", [50, 0])] and "hcompress drain" in report["files"][0]["problems"][0]["cause"]


def test_a_damaged_header_hides_no_other_dataset(hc):
    simple_file("a.h5", chunks=(50, 200), **hcompress.Filter())
    with h5py.File("a.h5", "r+") as file:
        address = h5py.h5o.get_info(file.create_dataset("broken", data=[1]).id).addr
    overwrite_chunk("a.h5", "x", (50, 0), b"rot", 60)
    with open("a.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"rot", address)
    assert places(hc("verify", "a.h5", "--json", status=1).json) == [("/broken", None), ("/x", [50, 0])]
    assert "/broken cannot be read" in hc("repack", "a.h5", "b.h5", status=1).err


def test_what_cannot_be_checked_does_not_pass(hc):
    for name in ("good.h5", "short.h5"):
        simple_file(name)
    os.truncate("short.h5", 9000)
    with h5py.File("odd.h5", "w") as file:
        odd = file.create_dataset("x", (9,), "f4", chunks=(9,), compression=60123, allow_unknown_filter=True)
        odd.id.write_direct_chunk((0,), b"who knows")
    files = hc("verify", ".", "missing.h5", "--json", status=1).json["files"]
    causes = {file["file"]: "".join(problem["cause"] for problem in file["problems"]) for file in files}
    assert causes["good.h5"] == "" and "truncated" in causes["short.h5"]
    assert "60123" in causes["odd.h5"] and "No such file" in causes["missing.h5"]


def write_staged(tmp_path, libver="earliest", end="f.close()"):
    config = tmp_path / "tiers.yaml"
    tiers = [{"name": name, "path": str(tmp_path / name), "capacity": "9MiB", "bandwidth": "9GB/s"} for name in "ab"]
    settings = {"tiers": tiers, "destination": {"bandwidth": "1MB/s"}, "drain": "manual", "replicas": 2}
    config.write_text(json.dumps(settings))
    program = f"""if True:
        import h5py, numpy, os
        f = h5py.File("a.h5", "w", libver={libver!r}, userblock_size=512)
        f.create_dataset("draft", data=numpy.random.rand(4, 9000), chunks=(2, 9000))
        f.flush()
        f.move("draft", "x")
        {end}"""
    variables = {"HDF5_VOL_CONNECTOR": "hcompress", "HCOMPRESS_CONFIG": str(config)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | variables, check=True)
    return config


def test_each_replica_of_a_staged_chunk_is_checked(hc, tmp_path):
    config = write_staged(tmp_path)
    assert "OK: 1 datasets, 2 chunks" in (out := hc("verify", "a.h5", "--config", config).out)
    assert "2 chunks are still staged" in out
    assert "`hcompress drain`" in hc("repack", "a.h5", "b.h5", status=1).err
    largest = max((path for path in (tmp_path / "b").rglob("*") if path.is_file()), key=os.path.getsize)
    with largest.open("r+b") as file:
        os.pwrite(file.fileno(), b"rot", 5000)
    report = hc("verify", "a.h5", "--config", config, "--json", status=1).json
    assert places(report) in ([("/x", [0, 0])], [("/x", [2, 0])])
    assert "1 of its 2 staged replicas" in report["files"][0]["problems"][0]["cause"]


def test_a_file_whose_writer_died_is_left_to_drain(hc, tmp_path, monkeypatch):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")  # or the writer leaves no write flag
    monkeypatch.setenv("HCOMPRESS_CONFIG", str(write_staged(tmp_path, "latest", "f.flush(); os._exit(0)")))
    before = (tmp_path / "a.h5").read_bytes()
    for command in (["verify", "a.h5"], ["advise", "a.h5"], ["repack", "--in-place", "a.h5"]):
        assert "`hcompress drain`" in hc(*command, status=1).err
        assert (tmp_path / "a.h5").read_bytes() == before
