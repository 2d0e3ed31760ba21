"""From measured costs to times, prices and a choice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from hcompress._archive.advise.models import Cluster, Codec, Split, StorageSystem
from hcompress._archive.advise.sampling import PRESENT, UNCOMPRESSED, Cost
from hcompress._archive.repack.settings import PRIORITIES

TERABYTE = 1e12
# A smaller result is worth this much more time.
_TIME_TOLERANCE = 1.25
# Below this share of the size, repacking is not worth the need for a plugin.
WORTHWHILE_SAVING = 0.03


@dataclass(frozen=True)
class Site:
    bandwidth: float
    read_bandwidth: float
    network: float
    cores: int
    price: float  # of a terabyte
    archive_bytes: float | None = None  # of which the files are a sample, as it is stored now
    io_ratio: float | None = None
    unit_capacity: float | None = None
    unit_price: float = 0


@dataclass(frozen=True)
class Prediction:
    name: str
    bytes: int
    ratio: float
    compress_speed: float  # on one core
    decompress_speed: float
    write_seconds: float
    read_seconds: float
    break_even_bandwidth: float
    pipelined_break_even_bandwidth: float
    sustained_write_speed: float
    cost: float
    cost_saved: float
    cluster: dict[str, float] | None
    storage_system: dict[str, float] | None


def _cluster_speeds(codec: Codec, site: Site) -> dict[str, float] | None:
    if site.io_ratio is None:
        return None
    cluster, split = Cluster(site.io_ratio, site.network, site.bandwidth, site.read_bandwidth), Split.of(codec)
    return {
        "write_at_compute_nodes": cluster.write_at_compute_nodes(split),
        "read_at_compute_nodes": cluster.read_at_compute_nodes(split),
        "write_at_io_nodes": cluster.write_at_io_nodes(split),
        "read_at_io_nodes": cluster.read_at_io_nodes(split),
    }


def _storage_prices(size: float, ratio: float, site: Site) -> dict[str, float] | None:
    if site.unit_capacity is None:
        return None
    system = StorageSystem(site.price / TERABYTE, site.unit_capacity, site.unit_price)
    units, price = system.with_fewer_units(size, ratio)
    return {"units": units, "with_fewer_units": price, "with_fewer_disks": system.with_fewer_disks(size, ratio)[1]}


def predict(costs: Mapping[str, Cost], site: Site) -> list[Prediction]:
    present = costs[PRESENT].stored_bytes
    scale = site.archive_bytes / present if site.archive_bytes else 1.0
    raw = costs[UNCOMPRESSED].stored_bytes
    opening = scale * costs[PRESENT].opening_seconds
    predictions = []
    for name, cost in costs.items():
        speeds = (
            raw / seconds if seconds else math.inf for seconds in (cost.compress_seconds, cost.decompress_seconds)
        )
        one_core = Codec(raw / cost.stored_bytes, *speeds)
        codec = one_core.on(site.cores)
        predictions.append(
            Prediction(
                name=name,
                bytes=round(scale * cost.stored_bytes),
                ratio=codec.ratio,
                compress_speed=one_core.compress,
                decompress_speed=one_core.decompress,
                write_seconds=opening + codec.write_seconds(scale * raw, min(site.bandwidth, site.network)),
                read_seconds=opening + codec.read_seconds(scale * raw, min(site.read_bandwidth, site.network)),
                break_even_bandwidth=codec.break_even(),
                pipelined_break_even_bandwidth=codec.break_even(pipelined=True),
                sustained_write_speed=codec.sustained(site.network, site.bandwidth),
                cost=scale * cost.stored_bytes / TERABYTE * site.price,
                cost_saved=scale * (present - cost.stored_bytes) / TERABYTE * site.price,
                cluster=_cluster_speeds(codec, site),
                storage_system=_storage_prices(scale * present, present / cost.stored_bytes, site),
            )
        )
    return predictions


def choose(predictions: list[Prediction]) -> Prediction:
    """The smallest of the priorities that are about the quickest to write once and read once."""
    ours = [prediction for prediction in predictions if prediction.name in PRIORITIES]
    seconds = {prediction.name: prediction.write_seconds + prediction.read_seconds for prediction in ours}
    quick = [prediction for prediction in ours if seconds[prediction.name] <= _TIME_TOLERANCE * min(seconds.values())]
    return min(quick, key=lambda prediction: (prediction.bytes, seconds[prediction.name]))
