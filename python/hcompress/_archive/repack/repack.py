"""One file, from its source to a verified temporary file."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import h5py

from hcompress._archive.file import hdf5
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.object_graph import ObjectGraph
from hcompress._archive.repack.accuracy import record_of
from hcompress._archive.repack.annotate import annotate
from hcompress._archive.repack.compare import compare
from hcompress._archive.repack.plan import NO_GAIN, Plan, paths_of, plans_for
from hcompress._archive.repack.rebuild import rebuild
from hcompress._archive.repack.settings import Settings, excludes
from hcompress._archive.runtime.atomic_write import is_same, sync
from hcompress._archive.runtime.thread_pool import Show, byte_counter
from hcompress._provenance import Record

# The file is written again if leaving some datasets as they were saves this share of it.
_WORTH_ANOTHER_PASS = 0.01
# With nothing to compress, it is written anew only to drop unused room.
_LEAST_SHARE_IN_USE = 0.9


@dataclass
class DatasetResult:
    path: str
    raw_bytes: int
    stored_before: int
    stored_after: int
    chunks: list[int] | None = None
    left_alone: str | None = None
    kept_exact: str | None = None  # why, though a bound was asked for
    abs_error: float | None = None
    significant_bits: int | None = None
    largest_error: float | None = None


@dataclass
class Outcome:
    datasets: list[DatasetResult]
    copied: bool = False  # byte for byte, since repacking saved nothing
    notes: list[str] = field(default_factory=list)


def _other_files(graph: ObjectGraph) -> Iterator[bytes]:
    for node in graph.nodes:
        yield from (link.target[0] for link in node.links if link.kind == h5py.h5l.TYPE_EXTERNAL)
    for node in graph.datasets():
        properties = graph.open(node).get_create_plist()
        yield from (properties.get_external(index)[0] for index in range(properties.get_external_count()))
        if properties.get_layout() == h5py.h5d.VIRTUAL:
            indices = range(properties.get_virtual_count())
            yield from (hdf5.text("H5Pget_virtual_filename", properties, index) for index in indices)


def _notes(source: ObjectGraph, settings: Settings, output: Path) -> Iterator[str]:
    names = [name for paths in paths_of(source).values() for name in paths] if settings.exclude else []
    for pattern in settings.exclude:
        if not any(excludes(pattern, name) for name in names):
            yield f"no dataset matches '{pattern}'"
    path = Path(source.file.filename)
    others = sorted({os.fsdecode(name) for name in _other_files(source) if name != b"."})
    if not is_same(path, output) and any(is_same(path.parent / name, path) for name in others):
        yield f"it refers to itself by name, so {output.name} still needs {path.name} unless it takes its place"
    relative = [name for name in others if not os.path.isabs(name)]
    if relative and not is_same(path.resolve().parent, output.parent):
        more = f" and {len(relative) - 1} more" if len(relative) > 1 else ""
        yield f"it names other files by relative paths, which are kept as they are: {relative[0]}{more}"


def _grown_datasets(source: ObjectGraph, temporary: Path, plans: dict[int, Plan]) -> dict[int, int]:
    """By how many bytes, for those that could have stayed as they were."""
    with h5py.File(temporary, "r") as result:
        changes = {
            node.number: Dataset(result.id, node.path).footprint - source.dataset(node).footprint
            for node in source.datasets()
            if plans[node.number].chunk and not plans[node.number].required
        }
    return {number: change for number, change in changes.items() if change > 0}


def copy_bytes(source: Path, temporary: Path) -> None:
    shutil.copyfile(source, temporary)
    if not filecmp.cmp(source, temporary, shallow=False):
        raise OSError("the copy differs from its source")
    sync(temporary)


def _complete(result: DatasetResult, plan: Plan, written: Dataset, error: float | None) -> None:
    result.stored_after = written.stored_bytes
    if not plan.chunk:
        result.left_alone = plan.reason
        return
    result.chunks, result.kept_exact = list(plan.chunk), plan.reason
    if plan.bound:
        result.abs_error, result.significant_bits = plan.bound.total.abs_error, plan.bound.total.significant_bits
        result.largest_error = error


def as_it_is(source: Path, temporary: Path, output: Path, outcome: Outcome) -> Outcome:
    if not is_same(source, output):
        copy_bytes(source, temporary)
    results = [
        DatasetResult(
            old.path, old.raw_bytes, old.stored_before, old.stored_before, left_alone=old.left_alone or NO_GAIN
        )
        for old in outcome.datasets
    ]
    return Outcome(results, True, outcome.notes)


def repack(file: h5py.File, temporary: Path, output: Path, settings: Settings, show: Show) -> Outcome:
    """Leaves the temporary file verified and synced, unless the source is its own output and stays as it is."""
    path = Path(file.filename)
    source = ObjectGraph(file)
    notes = list(_notes(source, settings, output))
    plans: dict[int, Plan] = {}
    results: dict[int, DatasetResult] = {}
    records: dict[bytes, Record] = {}
    for node, dataset, plan in plans_for(source, settings):
        plans[node.number] = plan
        results[node.number] = DatasetResult(node.name, dataset.raw_bytes, dataset.stored_bytes, dataset.stored_bytes)
        if not plan.chunk:
            results[node.number].left_alone = plan.reason
        if plan.warns:
            notes.append(f"{node.name} stays exact: {plan.reason}")
        if plan.bound or (plan.required and dataset.bound):
            records[node.path] = plan.bound.total if plan.bound else record_of(dataset)
    outcome = Outcome(list(results.values()), notes=notes)
    if not (settings.always or any(plan.chunk or plan.required for plan in plans.values())):
        stored = sum(result.stored_before for result in outcome.datasets)
        if stored + source.metadata_bytes > _LEAST_SHARE_IN_USE * path.stat().st_size:
            return as_it_is(path, temporary, output, outcome)
    source.add_unnamed_datatypes()

    total = 2 * sum(result.raw_bytes for result in outcome.datasets)  # written, then compared
    advance = byte_counter(total, show)
    cleared = rebuild(source, temporary, plans, settings, advance)
    if not settings.always:
        grown = _grown_datasets(source, temporary, plans)
        if sum(grown.values()) > _WORTH_ANOTHER_PASS * temporary.stat().st_size:
            plans |= dict.fromkeys(grown, Plan(reason=NO_GAIN))
            advance = byte_counter(total, show)
            cleared = rebuild(source, temporary, plans, settings, advance)
        if temporary.stat().st_size >= path.stat().st_size and not any(plan.required for plan in plans.values()):
            return as_it_is(path, temporary, output, outcome)
    if cleared.could_be_followed and is_same(path, output):
        raise ValueError("it has references to objects without a link, which would be lost: repack it to another name")
    if cleared.count:
        notes.append(f"{cleared.count} references pointed to objects that were deleted or unlinked, and are now null")

    with ThreadPoolExecutor(1) as syncer, h5py.File(temporary, "r") as written:
        synced = syncer.submit(sync, temporary)
        result = ObjectGraph(written)
        result.add_unnamed_datatypes()
        errors = compare(source, result, plans, advance)
        for node in source.datasets():
            number = node.number
            _complete(results[number], plans[number], result.dataset(node), errors.get(number))
        synced.result()
    anew = [node for node in source.datasets() if node.path in records and plans[node.number].chunk]
    if anew:
        annotate(
            temporary,
            {node.path: records[node.path] for node in anew},
            {node.path for node in anew if plans[node.number].bound},
        )
        sync(temporary)
    return outcome
