"""repack never damages its input or leaves half an output; and it takes many files, also under mpirun."""

import contextlib
import json
import os
import pty
import resource
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from archive_samples import OURS, filters, overwrite_chunk, pending_marker, simple_file

import hcompress
from hcompress._archive.file import chunk_codec
from hcompress._archive.repack import repack
from hcompress._archive.runtime.ranks import Rank
from hcompress._archive.tree import transfer


def holds(path, values):
    with h5py.File(path) as file:
        return filters(file["x"]) == [OURS] and np.array_equal(file["x"], values)


def listing(folder="."):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir())


def test_an_output_that_exists_is_replaced_only_on_request(hc):
    values = simple_file("in.h5")
    Path("out.h5").write_text("precious")
    assert "--force" in hc("repack", "in.h5", "out.h5", status=1).err
    assert "newer than its source" in hc("repack", "in.h5", "out.h5", "--skip-existing", status=1).err
    assert Path("out.h5").read_text() == "precious"
    hc("repack", "in.h5", "out.h5", "--force")
    assert holds("out.h5", values) and listing() == ["in.h5", "out.h5"]


def test_in_place(hc):
    values = simple_file("in.h5")
    os.chmod("in.h5", 0o640)
    os.utime("in.h5", (1e9, 1e9))
    os.symlink("in.h5", "link.h5")
    for output in ("in.h5", "link.h5", "."):
        assert "--in-place" in hc("repack", "in.h5", output, status=1).err
    assert not holds("in.h5", values)
    assert len(hc("repack", "--in-place", "link.h5", "in.h5", "--json").json["files"]) == 1
    status = os.stat("in.h5")
    assert (
        holds("in.h5", values)
        and os.path.islink("link.h5")
        and (status.st_mode & 0o777, status.st_mtime) == (0o640, 1e9)
    )
    assert "up to date" in hc("repack", "in.h5", "in.h5", "--force").out
    assert "left as it is" in hc("repack", "--in-place", "in.h5", "--keep-chunks").out
    assert os.stat("in.h5").st_ino == status.st_ino and listing() == ["in.h5", "link.h5"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.h5", "name an output"),
        ("missing.h5 out.h5", "No such file"),
        ("notes.txt out.h5", "not an HDF5"),
        ("short.h5 out.h5", "truncated"),
        ("in.h5 nowhere/out.h5", "No such file"),
        ("in.h5 short.h5 out.h5", "need a folder"),
        ("in.h5 sub/in.h5 out/", "would both go to"),
        ("sub/in.h5 in.h5 . --force", "is an input too"),
        ("in.h5 out.h5 --abs-error 0", "abs_error"),
        ("in.h5 out.h5 --significant-bits x=99", "significant_bits"),
        ("in.h5 out.h5 --chunk-size 3parsecs", "is not a size"),
    ],
)
def test_mistakes_are_refused_plainly(hc, arguments, cause):
    os.mkdir("sub")
    for name in ("in.h5", "sub/in.h5", "short.h5"):
        simple_file(name)
    os.truncate("short.h5", 9000)
    Path("notes.txt").write_text("hello")
    before = listing()
    usage_error = arguments.split()[2:3] in (["--abs-error"], ["--significant-bits"], ["--chunk-size"])
    assert cause in hc("repack", *arguments.split(), status=1 + usage_error).err
    assert listing() == before


def test_folders_are_mirrored_and_a_bad_file_stops_no_other(hc):
    os.makedirs("data/1999")
    latin = os.fsdecode(b"data/\xe9t\xe9 [b].nc")
    for name in ("data/a.h5", latin, "data/1999/b.nc"):
        values = simple_file(name, chunks=(100, 200), compression="gzip")
    overwrite_chunk("data/a.h5", "x", (0, 0), b"rot", 500)
    Path("data/README").write_text("hello")
    for options in ([], ["--force"]):  # the second run must not take the first one's outputs for inputs
        result = hc("repack", "data", "data/small", *options, status=1)
        assert "data/a.h5: /x: the chunk at (0, 0): damaged chunk" in result.err and "1 failed" in result.out
        assert listing("data/small") == ["1999/b.nc", "README", os.path.basename(latin)]
    assert holds("data/small/1999/b.nc", values)


@pytest.mark.parametrize("command", [["repack", "in.h5", "out.h5", "--exclude", "x"], ["advise", "in.h5"]])
@pytest.mark.parametrize("user_block", [0, 2048])
def test_a_file_that_is_still_staged_is_refused(hc, command, user_block):
    with h5py.File("in.h5", "w", userblock_size=user_block) as file:
        file.create_dataset("x", data=np.arange(9e4), chunks=(1000,), **hcompress.Filter())
    overwrite_chunk("in.h5", "x", (77000,), pending_marker())
    assert "`hcompress drain`" in hc(*command, status=1).err
    assert listing() == ["in.h5"]


def spoil_a_value(file):
    file["x"][99, 199] += 1


def drop_an_attribute(file):
    del file["x"].attrs["units"]


def retype_an_attribute(file):
    file["x"].attrs.create("units", "K", dtype=h5py.string_dtype("ascii"))


def spoil_a_string(file):
    file["words"][1] = "c"


def redirect_a_reference(file):
    file.attrs["main"] = file["words"].ref


def split_a_hard_link(file):
    del file["y"]
    file.copy("x", "y")


@pytest.mark.parametrize(
    "spoil",
    [spoil_a_value, drop_an_attribute, retype_an_attribute, spoil_a_string, redirect_a_reference, split_a_hard_link],
)
def test_the_verification_catches_a_wrong_copy(hc, monkeypatch, spoil):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["x"].attrs["units"] = "K"
        file["y"], file["words"], file.attrs["main"] = file["x"], ["a", "b"], file["x"].ref
    before, rebuild = Path("in.h5").read_bytes(), repack.rebuild

    def faulty(source, path, *rest):
        cleared = rebuild(source, path, *rest)
        with h5py.File(path, "r+") as file:
            spoil(file)
        return cleared

    monkeypatch.setattr(repack, "rebuild", faulty)
    assert "the copy differs" in hc("repack", "--in-place", "--always", "in.h5", status=1).err
    assert listing() == ["in.h5"] and Path("in.h5").read_bytes() == before


def test_a_crash_leaves_nothing(hc, monkeypatch):
    simple_file("in.h5")
    monkeypatch.setattr(chunk_codec, "encode_hcompress", lambda *_: os.kill(os.getpid(), signal.SIGUSR1))
    assert "crashed" in hc("repack", "in.h5", "out.h5", status=1).err
    assert listing() == ["in.h5"]


def test_an_input_that_changes_meanwhile_is_not_replaced(hc, monkeypatch):
    values, compare = simple_file("in.h5"), repack.compare
    monkeypatch.setattr(repack, "compare", lambda *arguments: os.utime("in.h5", (5, 5)) or compare(*arguments))
    assert "it changed" in hc("repack", "--in-place", "in.h5", status=1).err
    with h5py.File("in.h5", "r+"):
        assert "open for writing" in hc("repack", "--in-place", "in.h5", status=1).err
    assert listing() == ["in.h5"] and not holds("in.h5", values)


def test_a_writer_without_a_lock_is_seen_too(hc, monkeypatch):
    values, isolated = simple_file("in.h5"), transfer.isolated
    with h5py.File("in.h5", "r+", locking=False):
        assert "open for writing" in hc("repack", "--in-place", "in.h5", status=1).err
    with contextlib.ExitStack() as latecomer:

        def joined(*arguments):
            outcome = isolated(*arguments)
            latecomer.enter_context(Path("in.h5").open("r+b"))
            return outcome

        monkeypatch.setattr(transfer, "isolated", joined)
        assert "open for writing" in hc("repack", "--in-place", "in.h5", status=1).err
    assert listing() == ["in.h5"] and not holds("in.h5", values)


def test_a_link_out_of_a_folder_is_replaced_only_by_name(hc):
    os.mkdir("data")
    for name in ("original.h5", "data/own.h5"):
        values = simple_file(name)
    os.symlink("../original.h5", "data/link.h5")
    assert "lead out of their folder" in hc("repack", "--in-place", "data").err
    assert holds("data/own.h5", values) and not holds("original.h5", values)
    hc("repack", "--in-place", "data", "data/link.h5")
    assert holds("original.h5", values)


def test_a_damaged_netcdf_file_in_a_folder_is_reported(hc):
    os.mkdir("data")
    simple_file("data/good.nc")
    Path("data/classic.nc").write_bytes(b"CDF\1" + bytes(28))
    hc("verify", "data")
    Path("data/wiped.NC").write_bytes(bytes(9000))
    assert "wiped.NC" in hc("repack", "data", "out", status=1).err
    hc("verify", "data", status=1)


def test_the_draft_of_another_container_on_this_host_stays(hc):
    simple_file("in.h5")
    theirs = f".hcompress-draft.{socket.gethostname()}.1@{os.getpid()}.00000000"
    Path(theirs).touch()
    hc("repack", "in.h5", "out.h5")
    assert listing() == [theirs, "in.h5", "out.h5"]


def test_a_disk_that_fills_at_any_point(hc, monkeypatch):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["words"] = ["text"] * 500
    hc("repack", "in.h5", "whole.h5")
    before, rebuild = Path("in.h5").read_bytes(), repack.rebuild
    for limit in np.linspace(0, os.path.getsize("whole.h5") - 1, 8, dtype=int).tolist():

        def limited(*arguments, limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            return rebuild(*arguments)

        monkeypatch.setattr(repack, "rebuild", limited)
        assert "cannot write the output: File too large" in hc("repack", "--in-place", "in.h5", status=1).err
        assert listing() == ["in.h5", "whole.h5"] and Path("in.h5").read_bytes() == before


# Says when the first chunk is being compressed, and goes on when its input is closed.
PAUSING = """
import os, sys
from hcompress import cli
from hcompress._archive.file import chunk_codec
encode = chunk_codec.encode_hcompress
chunk_codec.encode_hcompress = lambda *arguments: (print(flush=True), os.read(0, 1), encode(*arguments))[2]
sys.exit(cli.main())"""


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL", "SIGKILL to both processes"])
def test_interruption(hc, how):
    values = simple_file("in.h5")
    before, number = Path("in.h5").read_bytes(), getattr(signal, how.split()[0])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", PAUSING, "repack", "--in-place", "in.h5"]
    default_interrupt = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, start_new_session=True, preexec_fn=default_interrupt, **pipes) as process:
        process.stdout.readline()
        assert len(listing()) == 2
        (os.kill if how == "SIGKILL" else os.killpg)(process.pid, number)
        assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
        assert process.communicate()[1] == b""
    assert Path("in.h5").read_bytes() == before and len(listing()) == 1 + how.endswith("processes")
    hc("repack", "--in-place", ".")
    assert listing() == ["in.h5"] and holds("in.h5", values)


def test_a_terminal_shows_a_progress_bar(hc):
    simple_file("in.h5")
    screen, terminal = pty.openpty()
    subprocess.run(
        ["hcompress", "repack", "in.h5", "out.h5"], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = b""
    while select.select([screen], [], [], 0.1)[0]:
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"1/1 in.h5" in shown and b"50%" in shown


def test_under_mpirun_each_file_is_done_once_and_a_failure_ends_no_other_rank(hc):
    os.mkdir("data")
    for name in "abcd":
        values = simple_file(f"data/{name}.h5")
    os.truncate("data/a.h5", 80_000)
    program = """if True:
        import sys, time
        sys.modules["mpi4py"] = None
        from hcompress import cli
        from hcompress.cli.commands import repack
        transfer = repack.transfer

        def slowly(entry, *rest, **options):
            time.sleep(5 * entry.source.endswith("d.h5"))  # longer than the other rank lives if it does not wait
            return transfer(entry, *rest, **options)

        repack.transfer = slowly
        sys.exit(cli.main())"""
    command = ["mpirun", "-n", "2", sys.executable, "-c", program, "repack", "data", "out", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    reports = sorted(map(json.loads, result.stdout.splitlines()), key=lambda report: report["rank"])
    shares = [[Path(file["input"]).stem for file in report["files"]] for report in reports]
    assert result.returncode == 1 and shares == [["b", "d"], ["a", "c"]]
    assert listing("out") == ["b.h5", "c.h5", "d.h5"] and holds("out/d.h5", values)


def test_ranks_come_from_the_launcher(monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert Rank.from_environment().count == 1  # a batch script, whose other tasks do not exist
    monkeypatch.setenv("SLURM_PROCID", "2")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    monkeypatch.setenv("PMIX_RANK", "2")  # which comes without a count
    assert Rank.from_environment() == Rank(2, 8)
    monkeypatch.setenv("SLURM_PTY_PORT", "40000")
    assert Rank.from_environment().count == 1  # an interactive shell
    assert [Rank(index, 2).share([1, 9, 4, 4]) for index in range(2)] == [[1], [0, 2, 3]]
