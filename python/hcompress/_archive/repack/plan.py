"""What to do with each dataset."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from h5py import h5d, h5z

import hcompress
from hcompress._archive.file import hdf5
from hcompress._archive.file.chunk_codec import GZIP_LEVELS
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.geometry import Shape, ceiling
from hcompress._archive.file.object_graph import Node, ObjectGraph
from hcompress._archive.repack import rounding
from hcompress._archive.repack.accuracy import Bound
from hcompress._archive.repack.chunking import allowed_chunk, chunk_for
from hcompress._archive.repack.roles import roles_of
from hcompress._archive.repack.settings import Settings, matches
from hcompress._archive.runtime.thread_pool import naming

MOST_CHUNK_BYTES = 2**32 - 2**20
NO_GAIN = "compressing it anew saves nothing"
_KEEPS_ITS_BOUND = "it was rounded before, and keeps that bound"


@dataclass(frozen=True)
class Plan:
    chunk: Shape | None = None  # None: it stays as it is
    reason: str | None = None  # why it stays, or why it is not rounded though a bound was asked for
    bound: Bound | None = None
    required: bool = False  # its present filters must go
    warns: bool = False  # of the reason

    def unit(self, dataset: Dataset) -> Shape | None:
        """The fewest new chunks that hold a present one, so that none is decoded twice."""
        if not (self.chunk and dataset.chunk and dataset.filters):
            return self.chunk
        sides = zip(dataset.chunk, dataset.whole.shape, self.chunk, strict=True)
        return tuple(new * ceiling(max(1, min(old, length)), new) for old, length, new in sides)


def why_it_stays(dataset: Dataset, paths: Sequence[str], settings: Settings) -> str | None:
    if dataset.is_elsewhere:
        return "its values are in other datasets or files"
    if not dataset.element.is_plain:
        return "it holds variable-length data or references"
    if not dataset.has_values:
        return "nothing was written to it"
    if not dataset.whole.shape:
        return "it is a scalar"
    if max(dataset.raw_bytes, dataset.stored_bytes) < settings.min_size and not rounding.is_named(paths, settings):
        return "it is tiny"
    if settings.excludes(paths):
        return "it is excluded"
    if dataset.missing_filters:
        return f"its filter is not installed ({dataset.missing_filters[0]})"
    if dataset.options is None:
        return "a later hcompress wrote it, perhaps with an error bound"
    return _KEEPS_ITS_BOUND if dataset.bound else None


def _plan(
    dataset: Dataset, paths: Sequence[str], role: str | None, settings: Settings, most_blocks: int | None
) -> Plan:
    if pending := dataset.pending_chunks():
        raise OSError(f"{pending} of its chunks are still staged in the tiers: run `hcompress drain` on the file")
    required = settings.gzip and dataset.needs_plugin
    if dataset.missing_filters and (required or not dataset.element.is_plain or dataset.type.committed()):
        missing = dataset.missing_filters[0]
        raise OSError(
            f"its filter {missing.number} ({missing}) is not installed: install hdf5plugin, or set HDF5_PLUGIN_PATH"
        )
    reason, decision = why_it_stays(dataset, paths, settings), rounding.Decision()
    if settings.bound_patterns and reason in (None, _KEEPS_ITS_BOUND):
        decision = rounding.decide(dataset, paths, role, settings, most_blocks)
    elif reason and dataset.has_values and rounding.is_named(paths, settings) and not settings.excludes(paths):
        raise ValueError(f"it cannot be rounded: {reason}")
    if reason and not decision.bound and not (required and dataset.element.is_plain):
        return Plan(reason=reason, required=required)
    chunk = chunk_for(dataset, paths, settings.chunk_size, keep=settings.keep_chunks)
    if math.prod(chunk) * dataset.element.size > MOST_CHUNK_BYTES and not required:
        return Plan(reason="its chunks are too large", warns=bool(decision.bound))
    return Plan(chunk, decision.reason, decision.bound, required, decision.is_surprising)


def paths_of(graph: ObjectGraph) -> dict[int, list[str]]:
    """For each object, a path through each of its hard links."""
    paths: dict[int, list[str]] = {}
    for node in graph.nodes:
        for link in node.links:
            if isinstance(link.target, int):
                paths.setdefault(link.target, []).append(node.path_to(link.name).decode(errors="backslashreplace"))
    return paths


def plans_for(
    graph: ObjectGraph, settings: Settings, most_blocks: int | None = None
) -> Iterator[tuple[Node, Dataset, Plan]]:
    """Refuses a file that has chunks in the tiers. For a bound, all of a dataset is read, or that many blocks."""
    roles = roles_of(graph) if settings.bound_patterns else {}
    paths = paths_of(graph)
    for node in graph.datasets():
        with naming(node.name):
            dataset = graph.dataset(node)
            plan = _plan(dataset, paths[node.number], roles.get(node.number), settings, most_blocks)
        yield node, dataset, plan


def obstacles_to_patterns(graph: ObjectGraph, patterns: Sequence[str]) -> dict[str, str | None]:
    """For each that matches a dataset: None if it matches one that can be rounded."""
    roles, paths = roles_of(graph), paths_of(graph)
    found: dict[str, str | None] = {}
    for node in graph.datasets():
        for pattern in patterns:
            if found.get(pattern, "") is not None and any(matches(pattern, path) for path in paths[node.number]):
                reason = rounding.obstacle(graph.dataset(node), roles.get(node.number))
                found[pattern] = reason and f"{node.name}: {reason}"
    return found


def properties_for(dataset: Dataset, plan: Plan, settings: Settings) -> Any:
    """The dataset's creation properties, with the plan's chunks and filters."""
    properties = dataset.properties.copy()
    properties.set_obj_track_times(False)
    if plan.chunk or dataset.chunk:
        properties.set_chunk(plan.chunk or allowed_chunk(dataset))  # which also resets the kind of index
    if not (plan.chunk or plan.required):
        return properties
    properties.set_alloc_time(h5d.ALLOC_TIME_INCR)
    hdf5.call("H5Premove_filter", properties, h5z.FILTER_ALL)
    if not settings.gzip:
        options = hcompress.Filter(settings.priority, **(plan.bound.options() if plan.bound else {})).filter_options
        # HDF5 loads no plugin in order to write. A program that has not loaded ours may then store chunks raw.
        properties.set_filter(hcompress.FILTER_ID, h5z.FLAG_OPTIONAL, options)
        return properties
    if plan.chunk:
        properties.set_shuffle()
    properties.set_deflate(GZIP_LEVELS[settings.priority])
    return properties
