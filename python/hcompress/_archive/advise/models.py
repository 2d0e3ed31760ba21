"""What compression gains in time and money. Sizes are bytes, and speeds bytes a second.

"Kuhn" is Kuhn, Kunkel and Ludwig, "Data Compression for Climate Data". "ISOBAR" is Schendel et al., "ISOBAR Hybrid
Compression-I/O Interleaving for Large-scale Parallel I/O Optimization".
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Codec:
    ratio: float = 1.0
    compress: float = math.inf  # of raw bytes
    decompress: float = math.inf

    def on(self, cores: int) -> "Codec":
        return Codec(self.ratio, self.compress * cores, self.decompress * cores)

    def write_seconds(self, size: float, bandwidth: float) -> float:
        """Kuhn's equation 2."""
        return size / (bandwidth * self.ratio) + size / self.compress

    def read_seconds(self, size: float, bandwidth: float) -> float:
        return size / (bandwidth * self.ratio) + size / self.decompress

    def break_even(self, pipelined: bool = False) -> float:
        """Kuhn's equation 3: the bandwidth up to which compressing and decompressing pay for one transfer."""
        if self.ratio <= 1:
            return 0.0
        times = (1 / self.compress, 1 / self.decompress)
        seconds = max(times) if pipelined else sum(times)
        return (1 - 1 / self.ratio) / seconds if seconds else math.inf

    def sustained(self, network: float, storage: float) -> float:
        """Kuhn's equation 4, in raw bytes: writing while compressing goes at the pace of the slowest part."""
        return min(self.compress, network * self.ratio, storage * self.ratio)


@dataclass(frozen=True)
class StorageSystem:
    """Kuhn's section 2.2.3: units of servers with their disks."""

    disk_price: float  # of a byte
    unit_capacity: float
    unit_price: float  # without the disks

    def with_fewer_units(self, size: float, ratio: float) -> tuple[int, float]:
        """Scenario 1: the number of full units that hold the data, and their price."""
        units = math.ceil(round(size / ratio / self.unit_capacity, 9))
        return units, units * (self.unit_price + self.unit_capacity * self.disk_price)

    def with_fewer_disks(self, size: float, ratio: float) -> tuple[int, float]:
        """Scenario 2: as many units as without compression, which keeps the bandwidth, but only the disks needed."""
        units = self.with_fewer_units(size, 1)[0]
        return units, units * self.unit_price + size / ratio * self.disk_price


@dataclass(frozen=True)
class Split:
    """A codec as ISOBAR sees it: a share of the bytes is compressed while the rest is already on its way."""

    share: float = 0.0  # alpha
    shrinks_to: float = 1.0  # sigma
    compress: float = math.inf
    decompress: float = math.inf  # of compressed bytes
    precondition: float = math.inf

    @classmethod
    def of(cls, codec: Codec) -> "Split":
        """With nothing sent ahead, as in a filter."""
        return cls(1.0, 1 / codec.ratio, codec.compress, codec.decompress / codec.ratio)

    @property
    def plain(self) -> float:
        return 1 - self.share

    @property
    def packed(self) -> float:
        return self.share * self.shrinks_to


@dataclass(frozen=True)
class Cluster:
    """ISOBAR's section 4, with metadata counted in the ratio. Each method gives the raw throughput of one I/O node.

    The chunk size then cancels out, so times are those of one byte. Split() gives the case without compression.
    """

    compute_nodes: float  # rho, for each I/O node
    network: float  # theta
    disk_write: float
    disk_read: float

    def _gather(self, size: float) -> float:
        return size * (1 + self.compute_nodes) / self.network

    def _write(self, size: float) -> float:
        return size * self.compute_nodes / self.disk_write

    def _read(self, size: float) -> float:
        return size * self.compute_nodes / self.disk_read

    def write_at_compute_nodes(self, split: Split) -> float:
        """Equations 11 to 19."""
        arrived = max(split.share / split.compress, self._gather(split.plain)) + self._gather(split.packed)
        ready = max(arrived, self._gather(split.plain) + self._write(split.plain))
        return self.compute_nodes / (1 / split.precondition + ready + self._write(split.packed))

    def read_at_compute_nodes(self, split: Split) -> float:
        """Equations 20 to 27."""
        sent = split.packed / self.network
        plain_arrived = max(self._read(split.plain), sent) + split.plain / self.network
        ready = max(plain_arrived, sent + split.packed / split.decompress)
        return self.compute_nodes / (self._read(split.packed) + ready)

    def write_at_io_nodes(self, split: Split) -> float:
        """Equations 5 to 9."""
        prepared = self._gather(1) + 2 * self.compute_nodes / split.precondition
        overlapped = max(self.compute_nodes * split.share / split.compress, self._write(split.plain))
        return self.compute_nodes / (prepared + overlapped + self._write(split.packed))

    def read_at_io_nodes(self, split: Split) -> float:
        """Equation 10, with the transfer counted as in equations 21 and 24."""
        overlapped = max(self.compute_nodes * split.packed / split.decompress, self._read(split.plain))
        return self.compute_nodes / (self._read(split.packed) + overlapped + 1 / self.network)
