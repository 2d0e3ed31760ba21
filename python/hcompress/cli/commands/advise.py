"""Sample files, and predict the size, time and cost of each priority beside their present filters."""

import argparse
import collections
import json
import math
import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hcompress._archive.advise.advice import WORTHWHILE_SAVING, Prediction, Site, choose, predict
from hcompress._archive.advise.information import KEPT_SHARE, Suggestion
from hcompress._archive.advise.sampling import CONTENDERS, OUR_GZIP, PRESENT, UNCOMPRESSED, Cost, Estimate, estimate
from hcompress._archive.repack.settings import Settings
from hcompress._archive.runtime.isolation import isolated
from hcompress._archive.tree.patterns import require_use_of_bounds
from hcompress.cli import advice_plot, dataset_options
from hcompress.cli.files import files_among, size_of
from hcompress.cli.output import (
    duration_text,
    print_error,
    print_table,
    printable,
    progress_bar,
    shares_text,
    size_text,
    speed_text,
)

_MOST_SUGGESTIONS = 20


def _positive(parse: Callable[[str], float]) -> Callable[[str], float]:
    def checked(text: str) -> float:
        if not 0 < (number := parse(text)) < math.inf:
            raise ValueError(f"'{text}' is not a number above zero")
        return number

    return dataset_options.option_type(checked)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speed: dict[str, Any] = {"type": dataset_options.option_type(dataset_options.parse_bandwidth), "metavar": "SPEED"}
    size: dict[str, Any] = {"type": _positive(dataset_options.parse_size), "metavar": "SIZE"}
    price: dict[str, Any] = {"type": _positive(float), "metavar": "PRICE"}
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="an HDF5 or NetCDF file, or a folder of them")
    add("--bandwidth", default="100MB/s", **speed, help="of the storage (default: %(default)s)")
    add("--read-bandwidth", **speed, help="if that differs")
    add("--cores", type=_positive(int), default=1, metavar="N", help="that compress and share it (default: 1)")
    add("--price", default=100.0, **price, help="of storing a TB, in any currency (default: 100)")
    add("--archive-size", **size, help="answer for this much data like the files")
    add("--sample", default="64MiB", **size, help="how much to measure (default: %(default)s)")
    add("--plot", type=Path, nargs="?", const="advice.png", metavar="IMAGE", help="draw it (default: %(const)s)")
    add = parser.add_argument_group(
        "a cluster", "--bandwidth is then for one I/O node, --cores for a node."
    ).add_argument
    add("--io-ratio", type=_positive(float), metavar="N", help="compute nodes for each I/O node")
    add("--network", **speed, help="between them")
    add = parser.add_argument_group("a storage system to buy", "--price is then that of the disks.").add_argument
    add("--unit-capacity", **size, help="of one server with all its disks")
    add("--unit-price", **price, help="of one server without disks")
    dataset_options.add_arguments(parser)


def _site(arguments: argparse.Namespace) -> Site:
    if arguments.io_ratio and not arguments.network:
        raise ValueError("--io-ratio needs --network too")
    if bool(arguments.unit_capacity) != bool(arguments.unit_price):
        raise ValueError("--unit-capacity and --unit-price go together")
    return Site(
        bandwidth=arguments.bandwidth,
        read_bandwidth=arguments.read_bandwidth or arguments.bandwidth,
        network=arguments.network or math.inf,
        cores=arguments.cores,
        price=arguments.price,
        archive_bytes=arguments.archive_size,
        io_ratio=arguments.io_ratio,
        unit_capacity=arguments.unit_capacity,
        unit_price=arguments.unit_price or 0,
    )


def _estimates(paths: list[Path], settings: Settings, budget: int) -> Iterator[tuple[Path, Estimate]]:
    """Of the files that can be read; the others are reported."""
    done, total = 0, max(1, sum(map(size_of, paths)))
    for path in paths:
        share = max(1, budget * size_of(path) // total)
        try:
            with progress_bar(f"Sampling {path.name}", done, size_of(path), total) as show:
                result = isolated(lambda show: estimate(path, settings, share, show), show)  # noqa: B023
            yield path, result
        except OSError as error:
            print_error("advise", path, error)
        done += size_of(path)


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 100 or not amount else f"{amount:.3g}"


def _row(prediction: Prediction) -> list[str]:
    limit = prediction.break_even_bandwidth
    return [
        prediction.name,
        size_text(prediction.bytes),
        f"{prediction.ratio:.2f}",
        duration_text(prediction.write_seconds),
        duration_text(prediction.read_seconds),
        speed_text(limit) if 0 < limit < math.inf else "",
        _money(prediction.cost_saved),
    ]


def _print_tables(predictions: list[Prediction], site: Site) -> None:
    cores = "1 core" if site.cores == 1 else f"{site.cores} cores"
    whole = f"For {size_text(site.archive_bytes)} of such files, at" if site.archive_bytes else "At"
    print_table(
        f"{whole} {speed_text(min(site.bandwidth, site.network))}, on {cores}, and at {site.price:g} a TB",
        ["Filter", ">Size", ">Ratio", ">Write", ">Read", ">Pays below", ">Cost saved"],
        map(_row, predictions),
    )
    if site.io_ratio:
        print_table(
            f"Throughput of an I/O node with {site.io_ratio:g} compute nodes, by where the data is compressed",
            ["Filter", ">Compute: write", ">Read", ">I/O node: write", ">Read"],
            ([p.name, *map(speed_text, p.cluster.values())] for p in predictions if p.cluster),
        )
    if site.unit_capacity:
        print_table(
            "Price of the storage system",
            ["Filter", ">Units needed", ">With fewer units", ">With fewer disks"],
            ([p.name, *map(_money, p.storage_system.values())] for p in predictions if p.storage_system),
        )


def _print_suggestions(suggestions: dict[str, Suggestion]) -> None:
    ranked = sorted(suggestions.items(), key=lambda item: item[1].rounded_bytes - item[1].lossless_bytes)
    rows = [
        [name[1:], str(one.significant_bits), size_text(one.lossless_bytes), size_text(one.rounded_bytes)]
        for name, one in ranked[:_MOST_SUGGESTIONS]
    ]
    if more := ranked[_MOST_SUGGESTIONS:]:
        sizes = sum(one.lossless_bytes for _, one in more), sum(one.rounded_bytes for _, one in more)
        rows.append([f"{len(more):,} more, which --json lists", "", *map(size_text, sizes)])
    if rows:
        title = f"Bits that hold {KEPT_SHARE:.0%} of the real information, for --significant-bits NAME=N"
        print_table(title, ["Variable", ">Bits", ">Lossless", ">Rounded"], rows)


def _verdict(choice: Prediction, named: dict[str, Prediction], site: Site) -> str:
    saving = 1 - choice.bytes / named[PRESENT].bytes
    if saving < WORTHWHILE_SAVING:
        return f"The data would shrink by only {max(0, saving):.0%}: repacking is hardly worth it."
    text = f"Use {choice.name}: it saves {saving:.0%} of the space"
    plain = named[UNCOMPRESSED]
    if choice.write_seconds + choice.read_seconds > plain.write_seconds + plain.read_seconds:
        text += f", though at {speed_text(min(site.bandwidth, site.network))} uncompressed data is quicker"
    if (further := 1 - named["archive"].bytes / choice.bytes) >= WORTHWHILE_SAVING:
        text += f". For data that is written once and kept, archive is {further:.0%} smaller still"
    if (portable := 1 - named[OUR_GZIP].bytes / named[PRESENT].bytes) >= WORTHWHILE_SAVING:
        text += f". For files that open without the plugin, `--to gzip` saves {portable:.0%}"
    return text + "."


def _lines_to_paste(priority: str, files: list[Path], settings: Settings) -> dict[str, str]:
    rules = {"abs_error": settings.abs_errors, "significant_bits": settings.significant_bits}
    bounds = "".join(f", {name}={dict(rule)['*']}" for name, rule in rules.items() if "*" in dict(rule))
    names = (os.path.join(".", path) if str(path).startswith("-") else str(path) for path in files)
    words = ["hcompress repack --priority", priority, *dataset_options.as_arguments(settings), *map(shlex.quote, names)]
    return {
        "python": f'f.create_dataset("x", data=a, **hcompress.Filter("{priority}"{bounds}))',
        "command": " ".join([*words, "repacked/"]),
    }


def _finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {key: None if value == math.inf else value for key, value in fields}


def run(arguments: argparse.Namespace) -> int:
    site, settings = _site(arguments), dataset_options.settings_from(arguments)
    if arguments.plot:
        advice_plot.check(arguments.plot)
    paths = files_among(arguments.files, with_classic=True)
    require_use_of_bounds(paths, settings)
    costs, filters = dict.fromkeys(CONTENDERS, Cost()), collections.Counter[str]()
    suggestions: dict[str, Suggestion] = {}
    estimates: dict[Path, int] = {}
    for path, result in _estimates(paths, settings, arguments.sample):
        estimates[path] = result.sampled_bytes
        costs = {name: total.plus(result.costs[name]) for name, total in costs.items()}
        filters.update(result.filters)
        suggestions |= {
            name: one.plus(suggestions[name]) if name in suggestions else one
            for name, one in result.suggestions.items()
        }
    if not estimates:
        return 1
    sampled = sum(estimates.values())
    predictions = predict(costs, site)
    choice = choose(predictions)
    verdict = _verdict(choice, {prediction.name: prediction for prediction in predictions}, site)
    paste = _lines_to_paste(choice.name, arguments.files, settings)
    if arguments.plot:
        advice_plot.draw(predictions, site, arguments.plot)

    if arguments.json:
        report = {
            "files": list(map(str, estimates)),
            "failed": [str(path) for path in paths if path not in estimates],
            "sampled_bytes": sampled,
            "present_filters": filters,
            "site": asdict(site, dict_factory=_finite),
            "predictions": [asdict(prediction, dict_factory=_finite) for prediction in predictions],
            "real_information": {name: asdict(suggestion) for name, suggestion in suggestions.items()},
            "advice": {"priority": choice.name, "verdict": verdict, **paste},
        }
        print(json.dumps(report, indent=2))
    else:
        subject = f"{len(estimates)} files" if len(estimates) > 1 else printable(str(*estimates))
        present = f"{size_text(costs[PRESENT].stored_bytes)} ({shares_text(filters) or 'no datasets'})"
        print(f"{subject}: {present}; measured on {size_text(sampled)} of values.\n")
        _print_tables(predictions, site)
        _print_suggestions(suggestions)
        if arguments.plot:
            print(printable(f"Drew {arguments.plot}."))
        print(printable(f"{verdict}\nFor new data, and for these files:\n\n  {paste['python']}\n  {paste['command']}"))
    return int(len(estimates) < len(paths))
