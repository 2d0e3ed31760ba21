"""A login node and three compute nodes, made of namespaces. A bridge joins them to each other and to nothing else.

Each has its own host name, /dev/shm and local disk. All see the test's folder, as they would a parallel file system.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from connector_support import run

HOSTS = ("login", "node1", "node2", "node3")
TWO_NODES = "node1:1,node2:1"
THREE_NODES = "node1:1,node2:1,node3:1"
_NAMESPACES = ("--net", "--uts", "--mount", "--ipc")
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def find(program):
    return shutil.which(program, path=_PATH)


def python(script, *arguments):
    start = "import sys, h5py, numpy as np; from mpi4py import MPI; world = MPI.COMM_WORLD; path = sys.argv[1]\n"
    return [sys.executable, "-m", "mpi4py", "-c", start + textwrap.dedent(script), *arguments]


class Cluster:
    def __init__(self, directory):
        self.directory, self.local = directory, directory / "local"
        self.config = directory / "cluster.yaml"
        self._shell = directory / "remote-shell"
        self._keepers = {}
        self.configure()

    def configure(self, *more_tiers, **settings):
        tiers = [
            {"name": "ram", "path": "/dev/shm/tier", "capacity": "256MiB"},
            {"name": "disk", "path": str(self.local / "tier"), "capacity": "1GiB"},
            *more_tiers,
        ]
        self.config.write_text(json.dumps({"tiers": tiers, "destination": {"bandwidth": "15MB/s"}} | settings))

    def start(self):
        if os.geteuid() != 0 or not all(map(find, ("unshare", "nsenter", "ip"))):
            pytest.skip("making nodes needs root, unshare, nsenter and ip")
        self.local.mkdir()
        names = self.directory / "hosts"
        names.write_text("127.0.0.1 localhost\n" + "".join(f"10.77.0.{n} {host}\n" for n, host in enumerate(HOSTS, 1)))
        for number, host in enumerate(HOSTS, 1):
            # It keeps the namespaces alive until its input ends, and so no longer than this process lives.
            command = ["unshare", *_NAMESPACES, "sh", "-c", "echo && exec cat"]
            keeper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            if not keeper.stdout.readline():
                keeper.communicate()
                pytest.skip("this machine allows no new namespaces")
            self._keepers[host] = keeper
            (disk := self.directory / "disks" / host).mkdir(parents=True)
            if host == "login":
                self._script(host, "ip link add eth0 type bridge")
            else:
                cable = f"ip link add {host} type veth peer name eth0 netns {keeper.pid}"
                self._script("login", cable, f"ip link set {host} master eth0 up")
            self._script(
                host,
                f"hostname {host}",
                "mount -t tmpfs tmpfs /dev/shm",
                shlex.join(["mount", "--bind", str(disk), str(self.local)]),
                shlex.join(["mount", "--bind", str(names), "/etc/hosts"]),
                f"ip address add 10.77.0.{number}/24 dev eth0",
                "ip link set eth0 up",
                "ip link set lo up",
            )
        self._write_remote_shell()

    def _write_remote_shell(self):
        """Like ssh, it gives the command a fresh environment."""
        keepers = "".join(f"{host}) keeper={keeper.pid} ;; " for host, keeper in self._keepers.items())
        fresh = shlex.join(["env", "-i", f"HOME={Path.home()}", f"PATH={_PATH}", f"TMPDIR={self.local}"])
        self._shell.write_text(
            '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
            f"case $1 in {keepers}*) exit 255 ;; esac\nshift\n"
            f'exec nsenter --target $keeper {" ".join(_NAMESPACES)} {fresh} sh -c "$*"\n'
        )
        self._shell.chmod(0o755)

    def _script(self, host, *lines):
        self.on(host, "sh", "-ec", "\n".join(lines))

    def _processes(self, host):
        own, found = os.readlink(f"/proc/{self._keepers[host].pid}/ns/uts"), []
        assert own != os.readlink("/proc/self/ns/uts")
        for process in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{process}/ns/uts") == own:
                    found.append(int(process))
        return found

    def lose(self, host):
        """It comes back with nothing running, and with its memory and its disk empty."""
        while processes := set(self._processes(host)) - {self._keepers[host].pid}:
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        self.on(host, "find", "/dev/shm", self.local, "-mindepth", 1, "-delete")

    def stop(self):
        """Ends what was started on the nodes."""
        for host, keeper in self._keepers.items():
            for process in self._processes(host):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            keeper.communicate()

    def on(self, host, *command, env=None, **options):
        variables = {
            "PATH": _PATH,
            "TMPDIR": str(self.local),
            "HCOMPRESS_CONFIG": str(self.config),
            "OMPI_MCA_btl": "self,sm,tcp",
            "PRTE_MCA_plm_ssh_agent": str(self._shell),
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXEC": str(self._shell),
        }
        enter = ["nsenter", "--target", self._keepers[host].pid, *_NAMESPACES, "env", "-C", self.directory]
        return run([*enter, *command], env=os.environ | variables | (env or {}), **options)

    def job(self, hosts, *command, env=None, **options):
        """Through `hcompress run`, on hosts such as "node1:2,node2:2". Only the ranks get `env`."""
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        launcher = ["mpirun", "--bind-to", "none", "--host", hosts]
        return self.on(hosts.split(":")[0], "hcompress", "run", "--", *launcher, "env", *settings, *command, **options)

    def staged_files(self):
        tiers = ["/dev/shm/tier", self.local / "tier"]
        return [
            name for host in HOSTS for name in self.on(host, "find", *tiers, "-type", "f", check=False).stdout.split()
        ]
