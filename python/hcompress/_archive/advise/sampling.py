"""Estimates a file's size and coding time under each filter, by passing samples through HDF5 in memory."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5z

from hcompress._archive.advise.information import Suggestion, suggest
from hcompress._archive.file import chunk_codec, hdf5, netcdf
from hcompress._archive.file.dataset import Dataset, Filter
from hcompress._archive.file.elements import Bytes
from hcompress._archive.file.geometry import Box, Shape, cell_count, spread
from hcompress._archive.file.object_graph import Node, ObjectGraph
from hcompress._archive.file.opening import open_file
from hcompress._archive.repack.accuracy import Bound
from hcompress._archive.repack.classic import UnconvertibleError, sample_of
from hcompress._archive.repack.plan import Plan, plans_for, properties_for
from hcompress._archive.repack.roles import roles_of
from hcompress._archive.repack.settings import PRIORITIES, Settings
from hcompress._archive.runtime.thread_pool import Show, naming

PRESENT, UNCOMPRESSED, GZIP, OUR_GZIP = "present", "uncompressed", "gzip", "format gzip"
CONTENDERS = (PRESENT, UNCOMPRESSED, GZIP, OUR_GZIP, *PRIORITIES)

_INDEX_BYTES_A_CHUNK = 48
_MOST_REPEATS = 3
_MOST_SURVEYED_BLOCKS = 8


@dataclass(frozen=True)
class Cost:
    stored_bytes: float = 0
    compress_seconds: float = 0  # of one core
    decompress_seconds: float = 0
    opening_seconds: float = 0  # whatever the filter

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        return Cost(*(own + times * more for own, more in zip(astuple(self), astuple(other), strict=True)))


@dataclass
class Estimate:
    costs: dict[str, Cost]  # of the whole file, for each contender
    sampled_bytes: int
    filters: dict[str, int]  # raw bytes under each present pipeline
    suggestions: dict[str, Suggestion]  # by dataset


@dataclass(frozen=True)
class _Candidate:
    """A dataset that repack would compress."""

    node: Node
    plan: Plan
    raw_bytes: int
    footprint: int
    chunks: int  # as planned


@dataclass(frozen=True)
class _Sample:
    candidate: _Candidate
    chunks: int
    weight: float  # how many datasets of its size it stands for


def _samples(candidates: Sequence[_Candidate], budget: int) -> Iterator[_Sample]:
    """Each dataset is sampled in proportion to its size. Those due less than a chunk stand in for one another."""
    share = min(1.0, budget / max(1, sum(candidate.raw_bytes for candidate in candidates)))
    small = [candidate for candidate in candidates if share * candidate.chunks < 1]
    yield from (_Sample(item, round(share * item.chunks), 1) for item in candidates if share * item.chunks >= 1)
    if small:
        ends = np.cumsum([candidate.raw_bytes for candidate in small])
        count = math.ceil(share * sum(candidate.chunks for candidate in small))
        stride = float(ends[-1]) / count
        picks, times = np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) * stride), return_counts=True)
        yield from (_Sample(small[i], 1, n * stride / small[i].raw_bytes) for i, n in zip(picks, times, strict=True))


def _boxes(dataset: Dataset, chunk: Shape, total: int, count: int) -> Iterator[Box]:
    wanted = spread(total, count)
    corners = dataset.corners() if dataset.is_sparse else dataset.whole.corners(chunk)
    for corner in itertools.compress(corners, map(wanted.__contains__, range(max(wanted) + 1))):
        yield dataset.whole.overlap(Box(corner, chunk))


def _properties(dataset: Dataset, plan: Plan, settings: Settings) -> dict[str, Any]:
    exact = replace(plan, bound=None)
    lists = {name: properties_for(dataset, plan, replace(settings, priority=name)) for name in PRIORITIES}
    lists[GZIP] = properties_for(dataset, exact, replace(settings, gzip=True))
    if dataset.filters and dataset.chunk and plan.chunk:
        lists[PRESENT] = dataset.properties.copy()
        lists[PRESENT].set_chunk(tuple(map(min, dataset.chunk, plan.chunk)))
    return lists


def _trial(dataset: Dataset, values: Bytes, properties: Any, oldest_format: int) -> tuple[Cost, int]:
    """Also gives the least size of an index of chunks. Processor time is not disturbed by other programs."""
    shape = values.shape[:-1]
    space = h5s.create_simple(shape, tuple(map(max, shape, properties.get_chunk())))
    result = np.ones_like(values)
    with hdf5.memory_file(oldest_format) as scratch:
        h5d.create(scratch.id, b"sample", dataset.type.copy(), space, properties)
        sample = Dataset(scratch.id, b"sample")
        everything = (sample.id, sample.type, hdf5.DEFAULT, hdf5.DEFAULT, hdf5.DEFAULT)
        start = time.process_time()
        hdf5.call("H5Dwrite", *everything, values)
        written = time.process_time()
        hdf5.call("H5Dread", *everything, result)
        cost = Cost(0, written - start, time.process_time() - written)
        return replace(cost, stored_bytes=sample.stored_bytes), sample.footprint - sample.stored_bytes


def _gzip_trial(dataset: Dataset, values: Bytes, plan: Plan) -> Cost:
    """As the connector and repack make it, which is without HDF5's filters."""
    chunk, size = plan.chunk or (), dataset.element.size
    filters = [Filter(h5z.FILTER_SHUFFLE, 0, (size,), b""), Filter(h5z.FILTER_DEFLATE, 0, (), b"")]
    floats, bound = (plan.bound.dtype, plan.bound.options()) if plan.bound else (None, {})
    with dataset.fill_value() as fill:
        start = time.process_time()
        stored = chunk_codec.encode_gzip(values, chunk, fill, chunk_codec.GZIP_LEVELS["balanced"], floats, **bound)
        written = time.process_time()
    chunk_codec.decode(filters, 0, stored, math.prod(chunk) * size)
    return Cost(len(stored), written - start, time.process_time() - written)


def _bounded_trial(dataset: Dataset, values: Bytes, plan: Plan, bound: Bound, priority: str) -> Cost:
    """As repack makes it, which may be with wavelets where the filter keeps to the grid."""
    chunk = plan.chunk or dataset.chunk or ()
    with dataset.fill_value() as fill:
        start = time.process_time()
        stored = chunk_codec.encode_bounded(values, chunk, fill, bound.dtype, priority=priority, **bound.options())
        written = time.process_time()
    chunk_codec.decode_hcompress(stored, math.prod(chunk) * dataset.element.size)
    return Cost(len(stored), written - start, time.process_time() - written)


def _seconds(cost: Cost) -> float:
    return cost.compress_seconds + cost.decompress_seconds


def _opening_seconds() -> float:
    """To open and close a file with a dataset, which counts where files are small."""
    start = time.process_time()
    with hdf5.memory_file() as scratch:
        scratch.create_dataset("empty", (1,), "f4", chunks=True)
    return time.process_time() - start


def _measure(
    graph: ObjectGraph, sample: _Sample, settings: Settings, repeats: int
) -> tuple[dict[str, Cost], int, Bytes]:
    """The costs of the whole dataset, the bytes that were sampled, and the chunk in the middle of them."""
    candidate, oldest_format = sample.candidate, graph.oldest_format
    dataset = Dataset(graph.file.id, candidate.node.path)
    lists = _properties(dataset, candidate.plan, settings)
    sums, sampled, index_bytes = dict.fromkeys(CONTENDERS, Cost()), 0, 0
    for number, box in enumerate(_boxes(dataset, candidate.plan.chunk or (), candidate.chunks, sample.chunks)):
        values = np.ascontiguousarray(chunk_codec.fetch(dataset, box).values())
        sampled += values.size
        if number <= (sample.chunks - 1) // 2:
            middle = values
        for name, properties in lists.items():
            trials = [_trial(dataset, values, properties, oldest_format) for _ in range(repeats)]
            cost, index = min(trials, key=lambda trial: _seconds(trial[0]))
            if name == "archive" and (bound := candidate.plan.bound):
                cost = _bounded_trial(dataset, values, candidate.plan, bound, name)
            sums[name] = sums[name].plus(cost)
            index_bytes = index if name == GZIP else index_bytes
        ours = (_gzip_trial(dataset, values, candidate.plan) for _ in range(repeats))
        sums[OUR_GZIP] = sums[OUR_GZIP].plus(min(ours, key=_seconds))

    index_bytes = max(index_bytes, _INDEX_BYTES_A_CHUNK * candidate.chunks)
    costs = {name: Cost(index_bytes).plus(cost, candidate.raw_bytes / sampled) for name, cost in sums.items()}
    costs[PRESENT] = replace(costs[PRESENT], stored_bytes=candidate.footprint)
    costs[UNCOMPRESSED] = Cost(candidate.raw_bytes)  # moving bytes is counted in the bandwidth
    for name in (GZIP, OUR_GZIP, *PRIORITIES):
        if costs[name].stored_bytes > candidate.footprint and not (name not in PRIORITIES and dataset.needs_plugin):
            costs[name] = costs[PRESENT]  # as repack would leave it
    return costs, sampled, middle


def _estimate(file: h5py.File, settings: Settings, budget: int, show: Show, *, is_sample: bool = False) -> Estimate:
    """What repack would leave alone, and the metadata, count as they are now.

    In a sample of a file, the chunks that a dataset has stand for all.
    """
    graph = ObjectGraph(file)
    roles = roles_of(graph)
    scales, unsampled = {}, 0.0
    candidates = []
    filters: dict[str, int] = {}
    for node, dataset, plan in plans_for(graph, settings, _MOST_SURVEYED_BLOCKS):
        pipeline = "+".join(map(str, dataset.filters)) or "no filter"
        filters[pipeline] = filters.get(pipeline, 0) + dataset.raw_bytes
        scales[node.number] = (
            dataset.whole.size * dataset.element.size / dataset.raw_bytes if is_sample and dataset.raw_bytes else 1
        )
        unsampled += 0 if plan.chunk else (scales[node.number] - 1) * dataset.stored_bytes
        if plan.chunk:
            chunks = dataset.chunk_count if dataset.is_sparse else cell_count(dataset.whole.shape, plan.chunk)
            candidates.append(_Candidate(node, plan, dataset.raw_bytes, dataset.footprint, chunks))

    opening = min(_opening_seconds() for _ in range(_MOST_REPEATS))
    rest = Cost(
        file.id.get_filesize() + unsampled - sum(item.footprint for item in candidates), opening_seconds=opening
    )
    result = Estimate(dict.fromkeys(CONTENDERS, rest), 0, filters, {})
    raw_bytes = sum(candidate.raw_bytes for candidate in candidates)
    repeats = max(1, min(_MOST_REPEATS, budget // max(1, 4 * raw_bytes)))
    samples = list(_samples(candidates, budget))
    for done, sample in enumerate(samples):
        show(done / len(samples))
        node, weight = sample.candidate.node, sample.weight * scales[sample.candidate.node.number]
        with naming(node.name):
            costs, sampled, values = _measure(graph, sample, settings, repeats)
            raw = sample.candidate.raw_bytes * weight
            if node.number not in roles and (suggestion := suggest(Dataset(file.id, node.path), values, raw)):
                result.suggestions[node.name] = suggestion
        result.sampled_bytes += sampled
        result.costs = {name: total.plus(costs[name], weight) for name, total in result.costs.items()}
    # These two sizes are known, and need no sample.
    known = {PRESENT: file.id.get_filesize(), UNCOMPRESSED: rest.stored_bytes + raw_bytes}
    result.costs |= {name: replace(result.costs[name], stored_bytes=size) for name, size in known.items()}
    return result


def estimate(path: Path, settings: Settings, budget: int, show: Show) -> Estimate:
    """Samples about `budget` raw bytes."""
    if not (path.is_file() and netcdf.is_classic(path)):
        return _estimate(open_file(path), settings, budget, show)
    size = path.stat().st_size
    present = Cost(size, opening_seconds=_opening_seconds())
    try:
        with sample_of(path, settings, budget / size) as file:
            result = _estimate(file, replace(settings, keep_chunks=True), file.id.get_filesize(), show, is_sample=True)
    except UnconvertibleError:
        result = Estimate(dict.fromkeys(CONTENDERS, present), 0, {}, {})
    costs = {name: cost if cost.stored_bytes < size else present for name, cost in result.costs.items()}
    return replace(result, costs=costs | dict.fromkeys((PRESENT, UNCOMPRESSED), present), filters={"NetCDF-3": size})
