"""hcompress run and hcompress env."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import hcompress

WRITE = """
import os, sys, h5py, numpy
os.chdir("/")
with h5py.File(sys.argv[1], "w") as file:
    file["x"] = numpy.arange(1e6)
print("written")
"""
COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [int(sys.argv[1])])
print("ready", flush=True)
signal.sigtimedwait([int(sys.argv[1])], 60) or sys.exit(1)
sys.exit(41 if signal.sigtimedwait([int(sys.argv[1])], 0.3) else 40)
"""
LIST_SIGNALS = """
import signal, sys
numbers = list(map(int, sys.argv[1:]))
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
while arrived := signal.sigtimedwait(numbers, 2):
    print(arrived.si_signo)
"""


@pytest.fixture(autouse=True)
def _plain_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HDF5_PLUGIN_PATH")
    Path("my é.yaml").write_text(
        "tiers: [{name: near, path: near, capacity: 1g, bandwidth: 1GB/s}]\ndestination: {bandwidth: 10MB/s}"
    )


def command(*words, **variables):
    return subprocess.run(
        list(map(str, words)), env=os.environ | variables, capture_output=True, text=True, timeout=120
    )


def stored_bytes(path):
    with h5py.File(path) as file:
        assert hcompress.options_of(file["x"]) is not None
        np.testing.assert_array_equal(file["x"], np.arange(1e6))
        return file["x"].id.get_storage_size()


def test_run_compresses_and_sums_up(tmp_path):
    path = tmp_path / "a.h5"
    result = command("hcompress", "run", "--config", "my é.yaml", "--", sys.executable, "-c", WRITE, path)
    assert (result.returncode, result.stdout) == (0, "written\n")
    assert "in 1 file stored as" in result.stderr
    assert "\nnear " in result.stderr
    assert stored_bytes(path) < 1e6


def test_options_arrive_and_only_this_run_is_counted(tmp_path):
    Path("report").write_text('{"from": "an earlier run"}\n')
    options = ["--json", "--codec", "lz4", "--priority", "fast", "--threads", "1", "--report", "report"]
    twice = ["sh", "-c", 'for f in a b; do "$0" -c "$1" "$PWD/$f.h5"; done', sys.executable, WRITE]
    result = command("hcompress", "run", *options, *twice, HDF5_VOL_CONNECTOR="hcompress config=my é.yaml")
    totals = json.loads(result.stdout.splitlines()[-1])
    assert totals["files"] == [str(tmp_path / "a.h5"), str(tmp_path / "b.h5")]
    near = totals["tiers"][0]
    assert near["name"] == "near"
    assert totals["stored_bytes"] == near["stored_bytes"] == stored_bytes("a.h5") + stored_bytes("b.h5")
    assert totals["raw_bytes"] == near["raw_bytes"] >= 16e6
    assert all(name.endswith("+lz4") for name in near["candidates"])


def test_run_can_leave_replicas_in_the_tiers(tmp_path):
    tiers = [{"path": name, "capacity": "1g", "bandwidth": "1GB/s"} for name in "ab"]
    Path("two.yaml").write_text(json.dumps({"tiers": tiers, "destination": {"bandwidth": "10MB/s"}}))
    options = ["--config", "two.yaml", "--json", "--drain", "manual", "--replicas", 2]
    result = command("hcompress", "run", *options, sys.executable, "-c", WRITE, tmp_path / "a.h5")
    totals = json.loads(result.stdout.splitlines()[-1])
    assert sum(tier["replica_bytes"] for tier in totals["tiers"]) > 0
    with pytest.raises(OSError):
        stored_bytes("a.h5")
    assert command("hcompress", "drain", "--config", "two.yaml", "a.h5").returncode == 0
    assert stored_bytes("a.h5") < 1e6


def test_run_stands_outside_or_inside_mpirun():
    program = shutil.which("vpic_io") or pytest.skip("built without MPI")
    run, ranks = ["hcompress", "run", "--config", "my é.yaml", "--"], ["mpirun", "-n", 2]
    for words, summaries in ((run + ranks, 1), (ranks + run, 2)):
        result = command(*words, program, "particles.h5", "--particles", 2**19, "--steps", 1)
        assert result.returncode == 0, result.stderr
        assert result.stderr.count("in 1 file stored as") == summaries


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["sh", "-c", "exit 7"], 7, "no staged data was reported"),
        (["sh", "-c", "kill -SEGV $$"], -signal.SIGSEGV, ""),
        (["./missing"], 127, "cannot run ./missing: No such file"),
        (["./my é.yaml"], 126, "Permission denied"),
        ([], 1, "name a command"),
    ],
)
def test_the_exit_status_is_the_commands(words, status, message):
    result = command("hcompress", "run", "--", *words)
    assert result.returncode == status
    assert message in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command_once(number):
    words = ["hcompress", "run", "-q", sys.executable, "-c", COUNT_SIGNALS, str(int(number))]
    # A shell starts its background jobs with SIGINT ignored.
    with subprocess.Popen(["env", "--default-signal", *words], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait() == 40


def everyone_below(pid):
    children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [pid, *(descendant for child in children for descendant in everyone_below(child))]


def kill_one_by_one(pid, number):
    """As Slurm signals a step."""
    for process in everyone_below(pid):
        os.kill(process, number)
        time.sleep(0.01)


@pytest.mark.parametrize("wrapper", [[], ["setsid"]], ids=["in the group", "left the group"])
@pytest.mark.parametrize("send", [os.kill, os.killpg, kill_one_by_one])
def test_each_signal_arrives_once_however_it_is_sent(send, wrapper):
    numbers = [signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM, signal.SIGXCPU, signal.SIGURG, signal.SIGRTMIN + 3]
    words = ["hcompress", "run", "-q", *wrapper, sys.executable, "-c", LIST_SIGNALS, *(str(int(n)) for n in numbers)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        started = everyone_below(process.pid)
        for number in numbers:
            send(process.pid, number)
        time.sleep(0.7)
        process.terminate()  # one for the group must not hide a later one for the launcher
        assert sorted(map(int, process.stdout)) == sorted([*numbers, signal.SIGTERM])
        assert process.wait() == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in started)


def test_ctrl_c_is_not_doubled():
    terminal, device = pty.openpty()
    words = ["hcompress", "run", "-q", sys.executable, "-c", COUNT_SIGNALS, str(int(signal.SIGINT))]
    in_terminal = ["setsid", "--ctty", "--wait", "env", "--default-signal"]
    with subprocess.Popen(in_terminal + words, stdin=device, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.write(terminal, b"\x03")
        assert process.wait() == 40
    os.close(terminal)
    os.close(device)


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        (["--priority", "fats"], {}, "the nearest is 'fast'"),
        (["--codec", "zip"], {}, "unknown codec 'zip'"),
        (["--threads", "many"], {}, "HCOMPRESS_THREADS"),
        (["--config", "absent.yaml"], {}, "absent.yaml: No such file"),
        (["--filter-only", "--drain", "manual"], {}, "--drain is for the connector"),
        ([], {"HDF5_PLUGIN_PRELOAD": "::"}, "HDF5_PLUGIN_PRELOAD"),
    ],
)
def test_nothing_runs_with_bad_settings(options, variables, message):
    result = command("hcompress", "run", *options, "--", "touch", "ran", **variables)
    assert result.returncode == 1
    assert message in result.stderr
    assert not Path("ran").exists()


def test_a_connector_that_cannot_load_is_named(tmp_path):
    shutil.copytree(Path(hcompress.PLUGIN_PATH).parents[1], "lib")
    (tmp_path / "lib/hcompress/plugins/libhcompress_connector.so").write_bytes(b"")
    result = command("hcompress", "env", HCOMPRESS_LIBRARY="lib/libhcompress.so")
    assert (result.returncode, result.stdout) == (1, "")
    assert "the connector cannot load" in result.stderr


def test_env_can_be_evaluated_twice(tmp_path):
    script = 'eval "$(hcompress env --config "my é.yaml")"; eval "$(hcompress env)"; "$0" -c "$1" "$2"; printenv "$3"'
    result = command(
        "sh", "-ec", script, sys.executable, WRITE, tmp_path / "a.h5", "HDF5_PLUGIN_PATH", HDF5_PLUGIN_PATH="/it's mine"
    )
    assert result.stdout == f"written\n{hcompress.PLUGIN_PATH}:/it's mine\n", result.stderr
    assert stored_bytes("a.h5") < 1e6
    assert Path("near").is_dir()


def test_the_default_plugins_stay_reachable():
    script = """
import netCDF4
with netCDF4.Dataset("a.nc", "w") as file:
    file.createDimension("x", 1000)
    file.createVariable("v", "f4", "x", compression="zstd")[:] = 1
"""
    result = command("hcompress", "run", "--filter-only", sys.executable, "-c", script)
    assert (result.returncode, result.stderr) == (0, "")
    with h5py.File("a.nc") as file:
        assert file["v"].id.get_create_plist().get_filter(0)[0] == 32015
