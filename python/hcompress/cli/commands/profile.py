"""Measure the codecs and the storage of this machine, and write a model and a configuration."""

import argparse
import ctypes
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray
from rich.console import Console
from rich.text import Text

from hcompress._archive.file.geometry import grown
from hcompress._archive.file.opening import open_file
from hcompress._archive.runtime.atomic_write import temporary_beside
from hcompress._buffers import c_array
from hcompress._library import c_object, call, call_for_json, take_text
from hcompress.cli import storage
from hcompress.cli.files import arrays_of, path_of, require_writable
from hcompress.cli.output import print_table, size_text

BUILT_IN_SAMPLES = 500
_SAMPLE_BYTES = 1 << 20
_MOST_FILE_SAMPLES = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="HDF5 files to measure on, besides the built-in data")
    add("-o", "--output", type=Path, default="hcompress.yaml", help="the configuration (default: %(default)s)")
    add("--model", type=Path, help="the model (default: beside the configuration, as NAME-model.json)")
    add("--model-only", action="store_true", help="measure no storage, and write no configuration")
    add("--destination", type=Path, default=".", metavar="DIR", help="where the HDF5 files will live (default: here)")
    add("--tier", type=Path, action="append", metavar="DIR", help="use these directories, instead of looking for some")
    add("--samples", type=int, default=BUILT_IN_SAMPLES, metavar="N", help="of built-in data (default: %(default)s)")
    add("--force", action="store_true", help="replace files that exist")


def _sample(dataset: h5py.Dataset, position: float) -> NDArray[Any]:
    """A block of whole rows, or of a chunk's shape, about that far into the dataset."""
    largest = tuple(map(min, dataset.chunks or dataset.shape, dataset.shape))
    block = grown((1,) * dataset.ndim, largest, _SAMPLE_BYTES // dataset.dtype.itemsize)
    corner = [int(position * (length // n)) * n for n, length in zip(block, dataset.shape, strict=True)]
    values: NDArray[Any] = dataset[tuple(slice(at, at + n) for at, n in zip(corner, block, strict=True))]
    return values


def _samples(path: Path, count: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """From the largest datasets."""
    with open_file(path) as file:
        largest = sorted(arrays_of(file), key=lambda dataset: -dataset.nbytes)[:count]
        for dataset in largest:
            takes = min(count // len(largest), math.ceil(dataset.nbytes / _SAMPLE_BYTES))
            for i in range(takes):
                yield f"{path}:{path_of(dataset)}", _sample(dataset, (i + 0.5) / takes)


def _fit_model(files: list[Path], synthetic: int, show: Callable[[str], None]) -> tuple[str, list[dict[str, Any]]]:
    with c_object("hcompress_profiler") as profiler:
        for path in files:
            for name, sample in _samples(path, max(1, _MOST_FILE_SAMPLES // len(files))):
                show(f"Timing the codecs on {name}")
                values, description = c_array(sample)
                call("hcompress_profiler_add", profiler, values, values.nbytes, ctypes.byref(description))
        show(f"Timing the codecs on {synthetic} built-in samples")
        call("hcompress_profiler_add_synthetic", profiler, synthetic)
        model = ctypes.c_char_p()
        summary = call_for_json("hcompress_profiler_fit", profiler, ctypes.byref(model))
        return take_text(model), summary


def _check(arguments: argparse.Namespace, outputs: list[Path]) -> None:
    """Before the minute of measuring."""
    if arguments.samples < 0:
        raise ValueError("--samples cannot be negative")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("the model and the configuration need different files")
    for path in outputs:
        if path.exists() and not (arguments.force and path.is_file()):
            raise FileExistsError(f"{path} exists: choose another name, or replace a file with --force")
        require_writable(path)


def _print(report: dict[str, Any]) -> None:
    print_table(
        "Candidates (geometric means over the samples that suit each)",
        ["Transform+codec", ">Samples", ">Ratio", ">Compress MB/s", ">Decompress MB/s"],
        (
            [c["candidate"], str(c["samples"]), f"{c['ratio']:.2f}"]
            + [f"{c[key] / 1e6:,.0f}" for key in ("compress_speed", "decompress_speed")]
            for c in report["candidates"]
        ),
    )
    if "destination" in report:
        places = [("tier", place) for place in report["tiers"]] + [("destination", report["destination"])]
        print_table(
            "Storage (synced writes)",
            ["Role", "Path", "File system", ">Free", ">MB/s", ">Latency us"],
            (
                [
                    role,
                    p["path"],
                    p["file_system"],
                    size_text(p["free_bytes"]),
                    f"{p['bandwidth'] / 1e6:,.0f}",
                    f"{p['latency'] * 1e6:,.0f}",
                ]
                for role, p in places
            ),
        )
    print("Wrote", " and ".join(report["written"]))


def run(arguments: argparse.Namespace) -> int:
    model_path = arguments.model or arguments.output.with_name(f"{arguments.output.stem}-model.json")
    outputs = [model_path] if arguments.model_only else [model_path, arguments.output]
    _check(arguments, outputs)
    report: dict[str, Any] = {"written": [str(path) for path in outputs]}
    texts = {}
    with Console(stderr=True, markup=False).status("Measuring the storage") as status:
        if not arguments.model_only:
            destination = storage.measure(arguments.destination)
            given = [storage.measure(directory) for directory in dict.fromkeys(arguments.tier or [])]
            tiers = sorted(given or storage.find_tiers(), key=lambda place: -place.bandwidth)
            report |= {"tiers": [asdict(place) for place in tiers], "destination": asdict(destination)}
            texts[arguments.output] = storage.configuration(tiers, destination, model_path)
        texts[model_path], report["candidates"] = _fit_model(
            arguments.files, arguments.samples, lambda doing: status.update(Text(doing))
        )
    for path in outputs:
        with temporary_beside(path) as temporary:  # a running job may be reading the file
            temporary.write_text(texts[path], encoding="utf-8", errors="surrogateescape")
            temporary.replace(path)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)
    return 0
