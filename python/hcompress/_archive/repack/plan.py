"""What to do with each dataset."""

import fnmatch
import math
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeVar

from h5py import h5d, h5z

import hcompress
from hcompress._archive.file import hdf5
from hcompress._archive.file.chunk_codec import GZIP_LEVELS
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.geometry import Shape, ceiling
from hcompress._archive.file.object_graph import Node, ObjectGraph
from hcompress._archive.repack.accuracy import Bound, coordinates_of, float_type
from hcompress._archive.repack.chunking import allowed_chunk, chunk_for
from hcompress._archive.runtime.thread_pool import naming

PRIORITIES = ("fast", "balanced", "archive")
MOST_CHUNK_BYTES = 2**32 - 2**20

Value = TypeVar("Value")


@dataclass(frozen=True)
class Settings:
    gzip: bool = False
    priority: str = "balanced"
    chunk_size: int | None = None  # given, it also applies to chunks that exist
    keep_chunks: bool = False
    min_size: int = 8 << 10
    always: bool = False  # also where that saves nothing
    exclude: Sequence[str] = ()
    # By pattern; the last that matches counts.
    abs_errors: Sequence[tuple[str, float]] = ()
    significant_bits: Sequence[tuple[str, int]] = ()


@dataclass(frozen=True)
class Plan:
    chunk: Shape | None = None  # None: it stays as it is
    reason: str | None = None  # why it stays, or why it is not rounded though a bound was asked for
    bound: Bound | None = None
    required: bool = False  # its present filters must go

    def unit(self, dataset: Dataset) -> Shape | None:
        """The fewest new chunks that hold a present one, so that none is decoded twice."""
        if not (self.chunk and dataset.chunk and dataset.filters):
            return self.chunk
        sides = zip(dataset.chunk, dataset.whole.shape, self.chunk, strict=True)
        return tuple(new * ceiling(max(1, min(old, length)), new) for old, length, new in sides)


def matches(pattern: str, path: str) -> bool:
    """A pattern stands for the whole path, with or without its first slash, or for the dataset's own name."""
    return any(fnmatch.fnmatchcase(name, pattern) for name in (path, path[1:], posixpath.basename(path)))


def excludes(pattern: str, path: str) -> bool:
    """It may also stand for a group that the dataset is in."""
    return any(matches(pattern.rstrip("/"), str(name)) for name in (path, *PurePosixPath(path).parents[:-1]))


def _last_match(rules: Sequence[tuple[str, Value]], paths: Sequence[str]) -> Value | None:
    return next((value for pattern, value in reversed(rules) if any(matches(pattern, path) for path in paths)), None)


def _why_it_stays(dataset: Dataset, paths: Sequence[str], settings: Settings) -> str | None:
    if dataset.is_elsewhere:
        return "its values are in other datasets or files"
    if not dataset.element.is_plain:
        return "it holds variable-length data or references"
    if not dataset.has_values:
        return "nothing was written to it"
    if not dataset.whole.shape:
        return "it is a scalar"
    if max(dataset.raw_bytes, dataset.stored_bytes) < settings.min_size:
        return "it is tiny"
    if any(excludes(pattern, path) for pattern in settings.exclude for path in paths):
        return "it is excluded"
    if dataset.missing_filters:
        return f"its filter is not installed ({dataset.missing_filters[0]})"
    if dataset.options is None:
        return "a later hcompress wrote it, perhaps with an error bound"
    if dataset.bound:
        return "it was rounded before, and keeps that bound"
    return None


def _plan(dataset: Dataset, paths: Sequence[str], is_coordinate: bool, settings: Settings) -> Plan:
    if pending := dataset.pending_chunks():
        raise OSError(f"{pending} of its chunks are still staged in the tiers: run `hcompress drain` on the file")
    required = settings.gzip and dataset.needs_plugin
    if dataset.missing_filters and (required or not dataset.element.is_plain or dataset.type.committed()):
        missing = dataset.missing_filters[0]
        raise OSError(
            f"its filter {missing.number} ({missing}) is not installed: install hdf5plugin, or set HDF5_PLUGIN_PATH"
        )
    reason = _why_it_stays(dataset, paths, settings)
    if reason and not (required and dataset.element.is_plain):
        return Plan(reason=reason, required=required)
    chunk = chunk_for(dataset, paths, settings.chunk_size, keep=settings.keep_chunks)
    if math.prod(chunk) * dataset.element.size > MOST_CHUNK_BYTES and not required:
        return Plan(reason="its chunks are too large")
    abs_error, bits = _last_match(settings.abs_errors, paths), _last_match(settings.significant_bits, paths)
    if abs_error is None and bits is None:
        return Plan(chunk, required=required)
    dtype = float_type(dataset)
    if reason or dtype is None or is_coordinate:
        reason = reason or ("it is a coordinate" if dtype else "it is not an array of IEEE floats")
        return Plan(chunk, reason, required=required)
    bound = Bound.of(dataset, dtype, abs_error, bits)
    try:
        hcompress.Filter(**bound.options())
    except ValueError as error:  # too many fill values
        return Plan(chunk, str(error), required=required)
    return Plan(chunk, bound=bound, required=required)


def paths_of(graph: ObjectGraph) -> dict[int, list[str]]:
    """For each object, a path through each of its hard links."""
    paths: dict[int, list[str]] = {}
    for node in graph.nodes:
        for link in node.links:
            if isinstance(link.target, int):
                paths.setdefault(link.target, []).append(node.path_to(link.name).decode(errors="backslashreplace"))
    return paths


def plans_for(graph: ObjectGraph, settings: Settings) -> Iterator[tuple[Node, Dataset, Plan]]:
    """Refuses a file that has chunks in the tiers."""
    coordinates = coordinates_of(graph) if settings.abs_errors or settings.significant_bits else set()
    paths = paths_of(graph)
    for node in graph.datasets():
        with naming(node.name):
            dataset = Dataset(graph.file.id, node.path)
            plan = _plan(dataset, paths[node.number], node.number in coordinates, settings)
        yield node, dataset, plan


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
