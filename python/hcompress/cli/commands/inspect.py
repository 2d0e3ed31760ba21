"""Show each dataset's ratio, transforms, codecs and error bound, or why it was left alone."""

import argparse
import json
import math
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

import h5py

import hcompress
from hcompress._archive.file.dataset import Dataset, filters_of
from hcompress._archive.file.opening import open_file
from hcompress._archive.repack.accuracy import record_of
from hcompress._archive.repack.plan import MOST_CHUNK_BYTES, NO_GAIN, why_it_stays
from hcompress._archive.repack.settings import Settings
from hcompress._archive.tree.stamp import Stamp
from hcompress._tiers import reason_to_skip
from hcompress.cli.files import datasets_of, files_among, has_plain_values
from hcompress.cli.output import bound_text, print_error, print_table, shares_text, size_text

_LEAST_CHUNK_BYTES = 1024  # the connector's limit
_NOT_ASKED = "it was created without the filter, or a repack saved nothing on it"
_OTHER_FILTERS = "its filters are neither hcompress alone, nor deflate with shuffle and fletcher32 at most"


@dataclass
class DatasetReport:
    path: str
    shape: list[int]
    type: str
    raw_bytes: int
    stored_bytes: int
    filters: list[str]
    ratio: float | None = None
    candidates: dict[str, int] = field(default_factory=dict)  # raw bytes for each transform+codec
    abs_error: float | None = None
    significant_bits: int | None = None
    left_alone: str | None = None
    errors: list[str] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="an HDF5 or NetCDF-4 file, or a folder of them"
    )
    parser.add_argument("--config", type=Path, help="the connector's configuration (default: $HCOMPRESS_CONFIG)")


def _read_chunks(dataset: Dataset, filters: list[int], report: DatasetReport) -> None:
    place = filters.index(hcompress.FILTER_ID)
    later = filters[place + 1 :]
    if later not in ([], [h5py.h5z.FILTER_FLETCHER32]):
        return
    counts: Counter[str] = Counter()
    for corner in dataset.corners():
        skipped, stored = dataset.id.read_direct_chunk(corner)
        if skipped >> place & 1:
            counts["unfiltered"] += len(stored)
            continue
        try:
            for subtask in hcompress.describe(stored[:-4] if later else stored)["subtasks"]:
                counts[f"{subtask['transform']}+{subtask['codec']}"] += subtask["length"]
        except (OSError, ValueError) as error:
            report.errors.append(f"the chunk at {corner}: {error}")
    report.candidates = dict(counts.most_common())


def _why_left_alone(dataset: Dataset, report: DatasetReport, config: Path | None) -> str:
    """The connector's rules, as far as the file still shows what they were applied to."""
    if report.filters:
        return f"{_OTHER_FILTERS} ({', '.join(report.filters)})"
    if not report.shape:
        return "it is a scalar or has no elements"
    largest = dataset.element.size * math.prod(dataset.space.get_simple_extent_dims(maxdims=True))
    if reason := reason_to_skip(report.path, largest, config):
        return reason
    obstacles = {
        "it is a scalar or has no elements": largest == 0,
        "its data is in external files": dataset.properties.get_external_count() > 0,
        "it is compact or virtual": dataset.layout not in (h5py.h5d.CONTIGUOUS, h5py.h5d.CHUNKED),
        "its type has variable-length data or references": not dataset.element.is_plain,
        "its chunks are too small to gain": dataset.chunk and dataset.chunk_bytes < _LEAST_CHUNK_BYTES,
        "its chunks are too large": dataset.chunk_bytes > MOST_CHUNK_BYTES,
        "its space was allocated early, at the program's request or by MPI without the connector": (
            dataset.properties.get_alloc_time() == h5py.h5d.ALLOC_TIME_EARLY
        ),
    }
    otherwise = "it was written without the connector, under other settings, or named too late for their patterns"
    return next((obstacle for obstacle, holds in obstacles.items() if holds), otherwise)


def _report(item: h5py.Dataset, config: Path | None, repacked: Settings | None, otherwise: str) -> DatasetReport:
    dataset = Dataset(item.file.id, h5py.h5i.get_name(item.id))
    numbers = [one.number for one in dataset.filters]
    plain, record = has_plain_values(item), record_of(dataset)
    report = DatasetReport(
        path=dataset.name,
        shape=list(dataset.whole.shape),
        type="other" if not plain else "compound" if item.dtype.names else str(item.dtype),
        # Chunks that were never written are no merit of the codec.
        raw_bytes=dataset.raw_bytes if dataset.chunk else dataset.element.size * (item.size or 0),
        stored_bytes=dataset.id.get_storage_size(),
        filters=list(map(str, dataset.filters)),
        abs_error=record.abs_error,
        significant_bits=record.significant_bits,
    )
    if plain and report.stored_bytes:  # variable-length data is stored elsewhere
        report.ratio = report.raw_bytes / report.stored_bytes
    if hcompress.FILTER_ID in numbers:
        _read_chunks(dataset, numbers, report)
    elif dataset.compressor:
        if pending := dataset.pending_chunks():
            report.errors.append(f"{pending} of its chunks are still staged: run `hcompress drain` on the file")
    elif not repacked:
        report.left_alone = _why_left_alone(dataset, report, config)
    is_exempt = repacked and (repacked.gzip or otherwise == _NOT_ASKED) and dataset.compressor
    if repacked and not (is_exempt or hcompress.FILTER_ID in numbers):
        report.left_alone = why_it_stays(dataset, [dataset.name], repacked) or otherwise
    return report


def _is_from_connector(dataset: h5py.Dataset) -> bool | None:
    """None without our filter. The connector leaves its flags in the first parameter's top byte."""
    ours = (one for one in filters_of(dataset.id.get_create_plist()) if one.number == hcompress.FILTER_ID)
    return next((bool(one.values and one.values[0] >> 24) for one in ours), None)


def inspect_file(path: Path, config: Path | None = None) -> list[DatasetReport]:
    try:
        with open_file(path) as file:
            stamp, datasets = Stamp.on(path), datasets_of(file)
            if stamp and stamp.settings is not None and stamp.fits(path):
                return [_report(item, config, Settings(**stamp.settings), NO_GAIN) for item in datasets]
            is_filter_alone = config is None and set(map(_is_from_connector, datasets)) - {None} == {False}
            return [_report(item, config, Settings() if is_filter_alone else None, _NOT_ASKED) for item in datasets]
    except (KeyError, RuntimeError) as error:
        raise OSError(f"{path} is damaged: {error}") from error


def _row(report: DatasetReport) -> list[str]:
    coding = shares_text(report.candidates) or " then ".join(report.filters)
    if bound := bound_text(report.abs_error, report.significant_bits):
        coding += f"; lossy: {bound}"
        report.left_alone = report.left_alone and f"{report.left_alone}; lossy: {bound}"
    return [
        report.path,
        f"{report.type}[{','.join(map(str, report.shape))}]",
        size_text(report.raw_bytes),
        size_text(report.stored_bytes),
        f"{report.ratio:.2f}" if report.ratio else "",
        "UNREADABLE" if report.errors else f"left alone: {report.left_alone}" if report.left_alone else coding,
    ]


def _print(path: Path, reports: list[DatasetReport]) -> None:
    raw = sum(report.raw_bytes for report in reports if report.ratio)
    stored = sum(report.stored_bytes for report in reports if report.ratio)
    total = f"{size_text(raw)} stored in {size_text(stored)}, ratio {raw / stored:.2f}" if stored else "no data"
    print_table(
        f"{path}: {total}", ["Dataset", "Type", ">Raw", ">Stored", ">Ratio", "Transform+codec"], map(_row, reports)
    )


def run(arguments: argparse.Namespace) -> int:
    is_one_file = len(arguments.files) == 1 and not arguments.files[0].is_dir()
    described: list[dict[str, object]] = []
    has_failed = False
    for path in files_among(arguments.files):
        try:
            reports = inspect_file(path, arguments.config)
        except (OSError, ValueError) as error:
            if is_one_file:
                raise
            print_error("inspect", path, error)
            described.append({"file": str(path), "error": str(error)})
            has_failed = True
            continue
        if arguments.json:
            described.append({"file": str(path), "datasets": list(map(asdict, reports))})
        else:
            _print(path, reports)
        for report in reports:
            for problem in report.errors:
                print_error("inspect", path, f"{report.path}, {problem}")
                has_failed = True
    if arguments.json:
        print(json.dumps(described[0] if is_one_file else {"files": described}, indent=2))
    return int(has_failed)
