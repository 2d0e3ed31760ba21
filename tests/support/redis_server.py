"""A real Redis server on a socket of its own, for tests and benchmarks."""

import subprocess
import tempfile
import time
from pathlib import Path


class RedisServer:
    def __init__(self, *options, password=None, parent=None):
        # A socket's path has at most 107 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="redis-", dir=parent)
        self.socket = Path(self._folder.name, "socket")
        self.url = f"unix://{self.socket}"
        self._login = ["-a", password, "--no-auth-warning"] if password else []
        settings = ["--port", "0", "--unixsocket", self.socket, "--save", "", "--dir", self._folder.name]
        self._command = ["redis-server", *settings, *(["--requirepass", password] if password else []), *options]
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        self.process = subprocess.Popen(list(map(str, self._command)), stdout=subprocess.DEVNULL)
        while self.ask("ping") != "PONG":
            assert self.process.poll() is None, "the server has ended"
            time.sleep(0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *words):
        command = ["redis-cli", "-s", self.socket, *self._login, *words]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    def keys(self):
        return self.ask("keys", "*").split()
