"""Reads and decodes every chunk of a file."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import h5py
from h5py import h5z

import hcompress
from hcompress._archive import coding, hdf5
from hcompress._archive.dataset import BLOCK_BYTES, Dataset, is_pending_marker
from hcompress._archive.geometry import Box
from hcompress._archive.isolation import plain_message
from hcompress._archive.survey import Survey
from hcompress._archive.workers import Job, in_order

_CHECKSUMMED = {hcompress.FILTER_ID, h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32}
_MOST_CHUNKS_A_JOB = 1024
STAGED = "it is still staged in the tiers: run `hcompress drain` on the file"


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
    stored_bytes: int = 0
    unprotected_bytes: int = 0  # could be read, but have no checksum
    problems: list[Problem] = field(default_factory=list)
    pending: list[Problem] = field(default_factory=list)


_Batch = list[tuple[Box, int, bytes]]  # with the filter mask and the stored bytes
_Checked = tuple[int, list[Problem]]


def _problem(dataset: Dataset, box: Box, error: BaseException) -> Problem:
    return Problem(dataset.name, list(box.start), list(box.shape), plain_message(error))


def _decode_all(dataset: Dataset, batch: _Batch) -> _Checked:
    problems = []
    for box, skipped, stored in batch:
        try:
            coding.decode(dataset.filters, skipped, stored, dataset.chunk_bytes)
        except (OSError, ValueError) as error:
            problems.append(_problem(dataset, box, error))
    return sum(len(stored) for _, _, stored in batch), problems


def _read_through_hdf5(dataset: Dataset, box: Box) -> None:
    with dataset.read(box):
        pass


def _dataset_jobs(dataset: Dataset, findings: Findings, advance: Callable[[int], None]) -> Iterator[Job[_Checked]]:
    if dataset.has_values and dataset.missing_filters:
        missing = dataset.missing_filters[0]
        raise OSError(f"it cannot be checked: its filter {missing.number} ({missing}) is not installed")
    findings.stored_bytes += dataset.stored_bytes
    numbers = {item.number for item in dataset.filters}
    if not numbers & _CHECKSUMMED:
        findings.unprotected_bytes += dataset.stored_bytes
    threaded = coding.can_decode(dataset)
    batch: _Batch = []
    batch_length = min(_MOST_CHUNKS_A_JOB, BLOCK_BYTES // dataset.chunk_bytes)
    for box in map(dataset.chunk_box, dataset.corners()) if dataset.chunk else dataset.blocks():
        findings.chunks += bool(dataset.chunk)
        try:
            if threaded or hcompress.FILTER_ID in numbers:
                skipped, stored = dataset.id.read_direct_chunk(box.start)
                if is_pending_marker(stored):
                    findings.pending.append(Problem(dataset.name, list(box.start), list(box.shape), STAGED))
                    continue
            if threaded:
                batch.append((box, skipped, stored))
            else:
                _read_through_hdf5(dataset, box)
                advance(dataset.stored_bytes * box.size * dataset.element.size // dataset.raw_bytes)
        except hdf5.FAILURES as error:
            findings.problems.append(_problem(dataset, box, error))
        if batch and len(batch) >= batch_length:
            yield len(batch) * dataset.chunk_bytes, functools.partial(_decode_all, dataset, batch)
            batch = []
    if batch:
        yield len(batch) * dataset.chunk_bytes, functools.partial(_decode_all, dataset, batch)


def check(file: h5py.File, show: Callable[[float], None]) -> Findings:
    """`show` is told the share that is done."""
    findings = Findings()
    damage: dict[bytes, Exception] = {}
    survey = Survey(file, damage)
    for path, error in damage.items():
        findings.problems.append(Problem(path.decode(errors="backslashreplace"), None, None, plain_message(error)))
    done, total = 0, file.id.get_filesize()

    def advance(size: int) -> None:
        nonlocal done
        done += size
        show(min(1.0, done / total))

    def jobs() -> Iterator[Job[_Checked]]:
        for node in survey.datasets():
            findings.datasets += 1
            try:
                yield from _dataset_jobs(Dataset(file.id, node.path), findings, advance)
            except hdf5.FAILURES as error:
                findings.problems.append(Problem(node.name, None, None, plain_message(error)))

    for size, problems in in_order(jobs()):
        findings.problems += problems
        advance(size)
    findings.problems.sort(key=lambda problem: (problem.dataset, problem.chunk or []))
    return findings
