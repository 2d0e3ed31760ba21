"""What `hcompress repack` tells of each file and of all."""

import json
from collections import Counter
from dataclasses import asdict
from typing import TextIO

from hcompress._archive.repack.repack import DatasetResult
from hcompress._archive.runtime.ranks import Rank
from hcompress._archive.tree.transfer import FileReport
from hcompress.cli.output import bound_text, print_error, print_table, printable, size_text


def _change_text(before: int, after: int) -> str:
    return f"{size_text(before)} to {size_text(after)} ({after / max(1, before) - 1:+.0%})"


def _dataset_row(result: DatasetResult) -> list[str]:
    remark = f"left alone: {result.left_alone}" if result.left_alone else f"chunks of {result.chunks}"
    if result.largest_error is not None:
        remark += f"; {bound_text(result.abs_error, result.significant_bits)}, largest error {result.largest_error:.3g}"
    if result.kept_exact:
        remark += f"; lossless: {result.kept_exact}"
    return [result.path, *map(size_text, (result.raw_bytes, result.stored_before, result.stored_after)), remark]


def _print_file(report: FileReport, verbose: bool) -> None:
    rounded = sum(result.largest_error is not None for result in report.datasets)
    exactness = f"{rounded} of {len(report.datasets)} datasets rounded within their bounds" if rounded else "lossless"
    change = _change_text(report.input_bytes, report.output_bytes)
    cause = ": repacking saves nothing" if report.holds_data and not report.notes else ""
    converted = ", now NetCDF-4" if report.kind == "NetCDF-3" else ""
    summaries = {
        "repacked": f"{change} in {report.seconds:.1f} s, verified, {exactness}{converted}",
        "copied": f"{size_text(report.input_bytes)}, copied as it is{cause}",
        "unchanged": f"{size_text(report.input_bytes)}, left as it is{cause}",
        "linked": "linked",
        "skipped": "up to date",
        "waiting": "left as NetCDF-3",
    }
    line = f"{report.output}: {summaries[report.status]}"
    if verbose and report.datasets:
        print_table(line, ["Dataset", ">Raw", ">Before", ">After", "Stored"], map(_dataset_row, report.datasets))
    else:
        print(printable(line), flush=True)


class Reporter:
    """It keeps only totals, since an archive may have millions of files."""

    def __init__(self, rank: Rank, manifest: TextIO | None, *, as_json: bool, verbose: bool) -> None:
        self._rank, self._manifest, self._as_json, self._verbose = rank, manifest, as_json, verbose
        self._statuses = Counter[str]()
        self._totals = dict.fromkeys(("input_bytes", "output_bytes", "data_files", "other_files", "links"), 0)
        self._held: list[str] = []  # ranks share one output, where each must write one whole line
        self._write(f'{{"rank": {rank.index}, "ranks": {rank.count}, "files": [')

    @property
    def failed(self) -> int:
        return self._statuses["failed"]

    def _write(self, text: str) -> None:
        if self._as_json and self._rank.count > 1:
            self._held.append(text)
        elif self._as_json:
            print(text)

    def add(self, report: FileReport) -> None:
        for problem in [report.error] if report.error else report.notes:
            print_error("repack", report.input, problem)
        if self._as_json:
            self._write("," * bool(self._statuses.total()) + json.dumps(asdict(report)))
        elif not report.error and (report.holds_data or self._verbose):
            _print_file(report, self._verbose)
        if self._manifest:
            rounded = [one for one in report.datasets if one.largest_error is not None]
            bounds = {one.path: bound_text(one.abs_error, one.significant_bits) for one in rounded}
            report.datasets = []
            line = {key: value for key, value in asdict(report).items() if key != "datasets"}
            print(json.dumps(line | {"rounded": bounds}), file=self._manifest, flush=True)
        self._statuses[report.status] += 1
        if not report.error:
            self._totals[
                "data_files" if report.holds_data else "other_files" if report.kind == "other" else "links"
            ] += 1
            self._totals["input_bytes"] += report.input_bytes * report.holds_data
            self._totals["output_bytes"] += report.output_bytes * report.holds_data

    def finish(self, *, has_several: bool) -> None:
        totals, statuses = self._totals, self._statuses
        if self._as_json:
            self._write(
                "], " + json.dumps(totals | {key: statuses[key] for key in ("failed", "skipped", "waiting")})[1:]
            )
            print("".join(self._held), end="\n" * bool(self._held), flush=True)
            return
        change = _change_text(totals["input_bytes"], totals["output_bytes"])
        parts = {
            f"{totals['data_files']:,} files of data, {change}": has_several,
            f"{totals['other_files']:,} other files": totals["other_files"],
            f"{totals['links']:,} links": totals["links"],
            f"{statuses['skipped']:,} were up to date": statuses["skipped"] and has_several,
            f"{statuses['waiting']:,} NetCDF-3 files wait for --convert, which makes them NetCDF-4": statuses[
                "waiting"
            ],
            f"{self.failed:,} failed, as listed": self.failed and has_several,
        }
        if text := "; ".join(part for part, is_shown in parts.items() if is_shown):
            print(f"Share {self._rank.index} of {self._rank.count}: " * (self._rank.count > 1) + text, flush=True)
