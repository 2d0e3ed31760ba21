"""Starts the workload or `hcompress` by forking a server that has loaded it. A sweep starts thousands, and loading
HDF5 with MPI's libraries takes ten times as long as the rest.

The server has the injector too, which rests until a child's variables name a root.
"""

import contextlib
import ctypes
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import traceback
from pathlib import Path

LIBRARIES = Path(os.environ["HCOMPRESS_LIBRARY"]).parent


@functools.cache
def _server(program):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    variables = os.environ | {"LD_PRELOAD": str(LIBRARIES / "libfault_injector.so"), "OPENBLAS_NUM_THREADS": "1"}
    with theirs:
        return ours, subprocess.Popen([sys.executable, __file__, program], stdin=theirs, env=variables)


class Fork:
    """As much of subprocess.Popen as the tests need. `stderr` is a file."""

    def __init__(self, command, variables, cwd, stderr):
        (child_in, own_in), (own_out, child_out), (own_news, child_news) = os.pipe(), os.pipe(), os.pipe()
        request = json.dumps([list(map(str, command)), variables, str(cwd)]).encode()
        socket.send_fds(_server(command[0])[0], [request], [child_in, child_out, stderr.fileno(), child_news])
        for descriptor in (child_in, child_out, child_news):
            os.close(descriptor)
        self.stdin, self.stdout, self._news = os.fdopen(own_in, "w"), os.fdopen(own_out), os.fdopen(own_news)
        self.pid = int(self._news.readline())
        self.returncode = None

    def wait(self):
        if self.returncode is None:
            with self._news:
                self.returncode = int(self._news.readline())
        return self.returncode

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)


def _load_workload():
    ctypes.CDLL(os.environ["HCOMPRESS_LIBRARY"])
    workload = ctypes.CDLL(LIBRARIES / "libfault_workload_module.so", os.RTLD_GLOBAL)
    return lambda: workload.main(len(sys.argv), (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv)))


def _load_command():
    import h5py  # noqa: F401

    from hcompress.cli import main

    return main


def _become(main, request, streams):
    sys.argv, variables, directory = json.loads(request)
    os.environ.update(variables)
    os.chdir(directory)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code
    except BaseException:
        traceback.print_exc()
        status = 70
    sys.stdout.flush()
    sys.stderr.flush()
    # HDF5 and the connector have exit handlers, which a C program runs.
    (os._exit if sys.argv[0] == "hcompress" else ctypes.CDLL(None).exit)(status or 0)


def _serve(main):
    requests, news = socket.socket(fileno=os.dup(0)), {}

    def report_exits(*_):
        while news and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with contextlib.suppress(BrokenPipeError), open(news.pop(ended[0]), "w") as pipe:
                print(os.waitstatus_to_exitcode(ended[1]), file=pipe)

    # Not in a signal handler, which could run before the child is known.
    wakeup, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if wakeup in select.select([requests, wakeup], [], [])[0]:
            wakeup.recv(4096)
            report_exits()
            continue
        request, descriptors, *_ = socket.recv_fds(requests, 1 << 16, 4)
        if not request:
            return
        *streams, own_news = descriptors
        if (child := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in own_news, *news.values():
                os.close(descriptor)
            _become(main, request, streams)
        for descriptor in streams:
            os.close(descriptor)
        news[child] = own_news
        os.write(own_news, b"%d\n" % child)


if __name__ == "__main__":
    _serve({"fault_workload": _load_workload, "hcompress": _load_command}[sys.argv[1]]())
