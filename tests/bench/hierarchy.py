"""The reference hierarchy: directories in memory, slowed from outside the product by throttle.c.

with Hierarchy(raw_bytes) as hierarchy:
    subprocess.run([program, hierarchy.destination / "x.h5"], env=hierarchy.connector(drain="background"))
    subprocess.run([program, hierarchy.destination / "y.h5"], env=hierarchy.plain())
"""

import ctypes
import json
import os
import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from redis_server import RedisServer

# Bytes a second, reads and writes of all processes together.
RATES = {"nvme": 400e6, "redis": 200e6, "bb": 100e6, "destination": 25e6}
# Of the raw data. The burst buffer holds the rest.
SHARES = {"ram": 0.2, "nvme": 0.3}
RAM_BANDWIDTH = 4e9  # only what the configuration says: RAM is not slowed


class _Budget(ctypes.Structure):
    """As in throttle.c."""

    _fields_ = (
        ("directory", ctypes.c_char * 4096),
        ("bytes_per_second", ctypes.c_double),
        ("busy_until", ctypes.c_int64),
        ("read", ctypes.c_int64),
        ("written", ctypes.c_int64),
    )


class Throttle:
    """Holds each directory to its rate, in all the processes that are started with `variables`."""

    def __init__(self, budgets: Path, rates: dict[Path, float]):
        library = Path(os.environ["HCOMPRESS_LIBRARY"]).with_name("libthrottle.so")
        if not library.exists():
            raise FileNotFoundError(f"{library} is built with the tests: use ./run")
        self._budgets = budgets
        self._directories = list(rates)
        records = [_Budget(bytes(directory.resolve()) + b"/", rate) for directory, rate in rates.items()]
        budgets.write_bytes(b"".join(records))
        self.variables = {"LD_PRELOAD": str(library), "THROTTLE_BUDGETS": str(budgets)}

    def traffic(self, directory: Path) -> tuple[int, int]:
        """The bytes read and written so far."""
        offset = self._directories.index(directory) * ctypes.sizeof(_Budget)
        budget = _Budget.from_buffer_copy(self._budgets.read_bytes(), offset)
        return budget.read, budget.written


class Hierarchy:
    """Fresh tiers and a destination for `raw_bytes` of data, removed on leaving the `with` block.

    `in_flight` bytes are taken off the RAM tier. The configuration states each bandwidth for one of `ranks` processes.
    """

    def __init__(self, raw_bytes: int, *, ranks: int = 1, in_flight: int = 0, with_redis: bool = False):
        self._temporary = tempfile.TemporaryDirectory(prefix="hcompress-bench-", dir="/dev/shm")
        self._ranks = ranks
        self._raw_bytes = raw_bytes
        self._configurations = 0
        self.root = Path(self._temporary.name)
        self.destination = self.root / "destination"
        self.capacities = {
            "ram": max(0, int(SHARES["ram"] * raw_bytes) - in_flight),
            "nvme": int(SHARES["nvme"] * raw_bytes),
            "redis": int(SHARES["nvme"] * raw_bytes) * with_redis,
            "bb": 4 * raw_bytes + (64 << 20),  # never the limit, also with replicas
        }
        for name in ("ram", *RATES):
            (self.root / name).mkdir()
        self._throttle = Throttle(self.root / "budgets", {self.root / name: rate for name, rate in RATES.items()})
        self._server = RedisServer(parent=self.root / "redis").__enter__() if with_redis else None

    def __enter__(self) -> "Hierarchy":
        return self

    def __exit__(self, *_: object) -> None:
        if self._server:
            self._server.__exit__()
        self._temporary.cleanup()

    def plain(self) -> dict[str, str]:
        """The environment of a program that is slowed and has no connector."""
        return os.environ | self._throttle.variables

    def configured(self, **settings: object) -> dict[str, str]:
        """The same with a configuration, as for `hcompress drain`. `settings` add to its keys or replace them."""
        bandwidths = {name: f"{int(rate / self._ranks)}B/s" for name, rate in (RATES | {"ram": RAM_BANDWIDTH}).items()}
        tiers = [
            {
                "name": name,
                **({"url": self._server.url} if name == "redis" else {"path": str(self.root / name)}),
                "capacity": capacity,
                "bandwidth": bandwidths[name],
                "shared": name in ("redis", "bb"),
            }
            for name, capacity in self.capacities.items()
            if capacity > 0
        ]
        self._configurations += 1
        path = self.root / f"config{self._configurations}.yaml"
        path.write_text(
            json.dumps({"tiers": tiers, "destination": {"bandwidth": bandwidths["destination"]}} | settings)
        )
        return self.plain() | {"HCOMPRESS_CONFIG": str(path), "HCOMPRESS_REPORT": str(self.root / "report")}

    def connector(self, **settings: object) -> dict[str, str]:
        """The same with the connector selected."""
        return self.configured(**settings) | {"HDF5_VOL_CONNECTOR": "hcompress"}

    def reports(self) -> list[dict]:
        path = self.root / "report"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def traffic(self, name: str) -> tuple[int, int]:
        """The bytes read and written so far in `nvme`, `bb` or `destination`."""
        return self._throttle.traffic(self.root / name)

    def held(self, name: str) -> int:
        """The bytes that a directory's files take up now, or the server's values."""
        if name == "redis":
            return int(re.search(r"used_memory_dataset:(\d+)", self._server.ask("info", "memory"))[1])
        return sum(path.stat().st_blocks * 512 for path in (self.root / name).rglob("*") if path.is_file())

    def allowed_seconds(self, stored_bytes: int) -> float:
        """The time to fill the tiers from the top with that much, at no cost in CPU and with nothing in flight."""
        below_ram = max(0, stored_bytes - SHARES["ram"] * self._raw_bytes)
        on_nvme = min(below_ram, self.capacities["nvme"])
        return on_nvme / RATES["nvme"] + (below_ram - on_nvme) / RATES["bb"]
