"""Reads and decodes every chunk of a file, and every replica of those that are staged."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import h5py
from h5py import h5z

import hcompress
from hcompress._archive.file import chunk_codec, hdf5
from hcompress._archive.file.dataset import BLOCK_BYTES, Dataset, is_pending_marker
from hcompress._archive.file.geometry import Box, Shape
from hcompress._archive.file.object_graph import ObjectGraph
from hcompress._archive.runtime.isolation import plain_message
from hcompress._archive.runtime.thread_pool import Advance, Job, Show, byte_counter, in_order
from hcompress._library import Json
from hcompress._staging import verify_staged

_CHECKSUMMED = {hcompress.FILTER_ID, h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32}
_MOST_CHUNKS_A_JOB = 1024
_NOT_IN_THE_TIERS = (
    "it is still staged, but not in these tiers: check it, and run `hcompress drain`, on the host and with the "
    "configuration that wrote it"
)


@dataclass
class Problem:
    dataset: str | None
    chunk: list[int] | None  # the coordinates of its first element
    shape: list[int] | None
    cause: str


@dataclass
class Findings:
    datasets: int = 0
    chunks: int = 0
    staged_chunks: int = 0
    stored_bytes: int = 0
    unprotected_bytes: int = 0  # could be read, but have no checksum
    problems: list[Problem] = field(default_factory=list)


_Batch = list[tuple[Box, int, bytes]]  # with the filter mask and the stored bytes
_Checked = tuple[int, list[Problem]]


class _Staged:
    """The file's replicas in the tiers, which are checked when the first pending chunk is met."""

    def __init__(self, file: h5py.File, config: Path | None) -> None:
        self._file, self._config = file, config

    @functools.cached_property
    def _records(self) -> dict[object, Json]:
        records = verify_staged(Path(self._file.filename), self._config)
        by_place = {(record["dataset"], *record["start"]): record for record in records}
        return {**by_place, **{record["address"]: record for record in records}}

    def faults_of(self, dataset: Dataset, corner: Shape) -> list[str]:
        record = self._records.get((dataset.name, *corner))
        if record is None and self._records:  # the dataset was written under another of its names
            address = dataset.id.get_chunk_info_by_coord(corner).byte_offset
            user_block = self._file.id.get_create_plist().get_userblock()
            record = self._records.get(address) or self._records.get(address - user_block)
        if record is None:
            return [_NOT_IN_THE_TIERS]
        sound = record["replicas"] - len(record["problems"])
        return [
            f"{sound} of its {record['replicas']} staged replicas are sound: {fault}" for fault in record["problems"]
        ]


def _problem(dataset: Dataset, box: Box, cause: object) -> Problem:
    return Problem(dataset.name, list(box.start), list(box.shape), plain_message(cause))


def _decode_all(dataset: Dataset, batch: _Batch) -> _Checked:
    problems = []
    for box, skipped, stored in batch:
        try:
            chunk_codec.decode(dataset.filters, skipped, stored, dataset.chunk_bytes)
        except (OSError, ValueError) as error:
            problems.append(_problem(dataset, box, error))
    return sum(len(stored) for _, _, stored in batch), problems


def _dataset_jobs(dataset: Dataset, staged: _Staged, findings: Findings, advance: Advance) -> Iterator[Job[_Checked]]:
    if dataset.has_values and dataset.missing_filters:
        missing = dataset.missing_filters[0]
        raise OSError(f"it cannot be checked: its filter {missing.number} ({missing}) is not installed")
    findings.stored_bytes += dataset.stored_bytes
    numbers = {item.number for item in dataset.filters}
    if not numbers & _CHECKSUMMED:
        findings.unprotected_bytes += dataset.stored_bytes
    threaded = chunk_codec.can_decode(dataset)
    batch: _Batch = []
    batch_length = min(_MOST_CHUNKS_A_JOB, BLOCK_BYTES // dataset.chunk_bytes)
    for box in map(dataset.chunk_box, dataset.corners()) if dataset.chunk else dataset.blocks():
        findings.chunks += bool(dataset.chunk)
        try:
            if threaded or hcompress.FILTER_ID in numbers:
                skipped, stored = dataset.id.read_direct_chunk(box.start)
                if not skipped and is_pending_marker(stored):
                    findings.staged_chunks += 1
                    findings.problems += [
                        _problem(dataset, box, fault) for fault in staged.faults_of(dataset, box.start)
                    ]
                    continue
            if threaded:
                batch.append((box, skipped, stored))
            else:
                with dataset.read(box):
                    advance(dataset.stored_bytes * box.size * dataset.element.size // dataset.raw_bytes)
        except hdf5.FAILURES as error:
            findings.problems.append(_problem(dataset, box, error))
        if batch and len(batch) >= batch_length:
            yield len(batch) * dataset.chunk_bytes, functools.partial(_decode_all, dataset, batch)
            batch = []
    if batch:
        yield len(batch) * dataset.chunk_bytes, functools.partial(_decode_all, dataset, batch)


def check(file: h5py.File, config: Path | None, show: Show) -> Findings:
    findings, staged = Findings(), _Staged(file, config)
    damage: dict[bytes, Exception] = {}
    graph = ObjectGraph(file, damage)
    for path, error in damage.items():
        findings.problems.append(Problem(path.decode(errors="backslashreplace"), None, None, plain_message(error)))
    advance = byte_counter(file.id.get_filesize(), show)

    def jobs() -> Iterator[Job[_Checked]]:
        for node in graph.datasets():
            findings.datasets += 1
            try:
                yield from _dataset_jobs(Dataset(file.id, node.path), staged, findings, advance)
            except hdf5.FAILURES as error:
                findings.problems.append(Problem(node.name, None, None, plain_message(error)))

    for size, problems in in_order(jobs()):
        findings.problems += problems
        advance(size)
    findings.problems.sort(key=lambda problem: (problem.dataset, problem.chunk or []))
    return findings
