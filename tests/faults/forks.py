"""Starts the workload or `hcompress` by forking a server that has loaded it. A sweep starts thousands, and loading
HDF5 with MPI's libraries takes ten times as long as the rest.

The server has the injector too, which rests until a child's variables name a root.
"""

import ctypes
import functools
import json
import os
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

    import hcompress.cli.commands.drain  # noqa: F401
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


def _supervise(main, request, streams, news):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        os.close(news)
        _become(main, request, streams)
    for descriptor in streams:
        os.close(descriptor)
    os.write(news, b"%d\n" % child)
    os.write(news, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _serve(main):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, 1 << 16, 4)
        if not request:
            return
        if os.fork() == 0:
            try:
                _supervise(main, request, descriptors[:3], descriptors[3])
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    _serve({"fault_workload": _load_workload, "hcompress": _load_command}[sys.argv[1]]())
