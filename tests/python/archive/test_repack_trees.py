"""Whole folders, their resumption, and their manifests."""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from archive_samples import filters, simple_file

import hcompress
from hcompress._archive.tree.listing import Listing


def make_tree():
    for folder in ("data/run/deep", "data/empty"):
        os.makedirs(folder)
    simple_file("data/run/a.h5")
    simple_file("data/run/deep/no-suffix")
    Path("data/notes\n.txt").write_text("hello")
    os.link("data/run/a.h5", "data/same.h5")
    os.link("data/notes\n.txt", "data/run/notes")
    for name, target in {"latest": "run", "a.h5": "run/a.h5", "broken": "/nowhere"}.items():
        os.symlink(target, f"data/{name}")
    for number, path in enumerate([Path("data"), *Path("data").rglob("*")]):
        os.utime(path, (1e9, 1e9 + number), follow_symlinks=False)
        if os.geteuid() == 0:
            os.chown(path, 1000 + number, 2000, follow_symlinks=False)
    os.chmod("data/run/a.h5", 0o440)
    os.chmod("data/run/deep", 0o550)


def facts(folder):
    statuses = {str(path.relative_to(folder)): path.lstat() for path in [Path(folder), *Path(folder).rglob("*")]}
    return {name: (s.st_mode, s.st_uid, s.st_gid, s.st_mtime_ns, s.st_nlink) for name, s in statuses.items()}


def statuses(result):
    return {file["input"]: file["status"] for file in result.json["files"]}


@pytest.mark.parametrize("runs", [["-j1"], ["-j3"], ["--share=0/3", "--share=2/3", "--share=1/3"]])
def test_the_copy_can_stand_in_for_the_tree(hc, runs):
    make_tree()
    for option in runs:
        hc("repack", "data", "out", option)
    assert facts("out") == facts("data") and os.readlink("out/broken") == "/nowhere"
    assert os.path.samefile("out/same.h5", "out/run/a.h5")
    with h5py.File("out/latest/deep/no-suffix") as file:
        assert filters(file["x"]) == [hcompress.FILTER_ID]
    assert "0 different" in hc("compare", "data", "out").out
    assert set(statuses(hc("repack", "data", "out", "--skip-existing", "--json")).values()) == {"skipped"}
    assert len(hc("inspect", "out", "--json").json["files"]) == 2


def test_what_is_left_out_is_listed(hc):
    make_tree()
    os.mkfifo("data/pipe.nc")
    said = hc("repack", "data", "out", status=1)
    assert "data/pipe.nc: left out" in said.err and "1 failed" in said.out and os.path.exists("out/same.h5")
    assert "out/pipe.nc is missing" in hc("compare", "data", "out", status=1).out


def test_in_place_hard_links_stay_one_file(hc):
    make_tree()
    before = os.path.getsize("data/same.h5")
    hc("repack", "--in-place", "data")
    assert os.path.samefile("data/same.h5", "data/run/a.h5") and os.path.getsize("data/same.h5") < before


def test_a_name_that_was_given_to_another_file_since_the_listing_is_not_linked(hc, monkeypatch):
    make_tree()
    open_folders = Listing.open_folders

    def meanwhile(listing):
        os.remove("data/same.h5")
        Path("data/same.h5").write_text("precious")
        open_folders(listing)

    monkeypatch.setattr(Listing, "open_folders", meanwhile)
    assert "no longer another name" in hc("repack", "--in-place", "data", status=1).err
    assert Path("data/same.h5").read_text() == "precious"


@pytest.mark.parametrize("change", ["source", "output", "options"])
def test_resuming_redoes_what_is_stale_or_cut_short(hc, change):
    os.mkdir("data")
    for name in "ab":
        values = simple_file(f"data/{name}.h5")
    hc("repack", "data", "out", *["--abs-error=1"] * (change == "options"))
    before = os.stat("data/a.h5")
    if change == "source":
        with h5py.File("data/a.h5", "r+") as file:
            file["x"][...] = values = values + 1
        os.utime("data/a.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "output":
        os.truncate("out/a.h5", 5000)
    done = statuses(hc("repack", "data", "out", "--skip-existing", "--json"))
    assert done == {"data/a.h5": "repacked", "data/b.h5": "repacked" if change == "options" else "skipped"}
    with h5py.File("out/a.h5") as file:
        assert np.array_equal(file["x"], values)


def test_the_manifest_has_every_file_also_after_a_resumption(hc):
    make_tree()
    sums = {
        str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in Path("data").rglob("*") if path.is_file()
    }
    for status in ("repacked", "skipped"):
        hc("repack", "--in-place", "data", "--manifest", "list.jsonl")
        lines = {line["input"]: line for line in map(json.loads, Path("list.jsonl").read_text().splitlines())}
        line = lines["data/run/a.h5"]
        assert line["status"] == status and line["input_sha256"] == sums["data/run/a.h5"]
        assert line["output_sha256"] == hashlib.sha256(Path("data/run/a.h5").read_bytes()).hexdigest()
        assert line["output_bytes"] == os.path.getsize("data/run/a.h5") < line["input_bytes"] and len(lines) == 5
    assert "not a manifest" in hc("repack", "--in-place", "data", "--manifest", "data/same.h5", status=1).err


def test_inspect_gives_the_reasons_of_repack(hc):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["noise"], file["tiny"] = np.random.default_rng(0).integers(0, 256, 20_000, "u1"), [1]
        file["spared"] = file["x"][...]
    hc("repack", "in.h5", "out.h5", "--exclude=spared")
    reasons = {one["path"]: one["left_alone"] for one in hc("inspect", "out.h5", "--json").json["datasets"]}
    assert reasons["/x"] is None and "saves nothing" in reasons["/noise"]
    assert (reasons["/tiny"], reasons["/spared"]) == ("it is tiny", "it is excluded")


@pytest.mark.parametrize("in_place", [False, True])
def test_kills_at_random_moments_lose_and_repeat_nothing(hc, in_place):
    kills = 20 if "HCOMPRESS_LONG_TESTS" in os.environ else 3
    os.mkdir("original")
    for number in range(12 * kills):
        simple_file(f"original/{number}.h5", 100, 100 + number)
    shutil.copytree("original", "data")
    out = Path("data" if in_place else "out")
    command = [
        "hcompress",
        "repack",
        "-j2",
        *(["--in-place", "data"] if in_place else ["data", "out", "--skip-existing"]),
    ]
    moments, done = random.Random(0), {}

    def note_what_is_done():
        for path in out.glob("*.h5"):
            if (status := path.stat()).st_size < os.path.getsize(f"original/{path.name}"):
                assert done.setdefault(path, (status.st_ino, status.st_mtime_ns)) == (status.st_ino, status.st_mtime_ns)

    for _ in range(kills):
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            next(line for line in process.stdout if b"verified" in line)
            time.sleep(moments.uniform(0, 0.03))
            moments.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            process.communicate(timeout=60)  # which ends only when the jobs have
        note_what_is_done()
    assert kills <= len(done) < 12 * kills
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    note_what_is_done()
    assert len(done) == len(os.listdir(out)) == 12 * kills and "0 different" in hc("compare", "original", out).out
