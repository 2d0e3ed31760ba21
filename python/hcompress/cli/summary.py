"""The totals of the lines that the connector appends to HCOMPRESS_REPORT."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hcompress.cli.output import print_table, printable, shares_text, size_text


def _ratio(raw_bytes: int, stored_bytes: int) -> float | None:
    return raw_bytes / stored_bytes if raw_bytes and stored_bytes else None


@dataclass
class Tier:
    stored_bytes: int = 0
    replica_bytes: int = 0  # these two are beyond stored_bytes, which counts each chunk once
    moved_in_bytes: int = 0
    write_seconds: float = 0
    candidates: Counter[str] = field(default_factory=Counter)  # raw bytes

    @property
    def ratio(self) -> float | None:
        return _ratio(self.candidates.total(), self.stored_bytes)


@dataclass
class File:
    size: int = 0
    saved_bytes: int = 0


@dataclass
class Totals:
    seconds: float
    files: dict[str, File] = field(default_factory=dict)
    raw_bytes: int = 0  # these two count the chunks that were staged, each time that they were
    stored_bytes: int = 0
    encoding_seconds: float = 0
    flushes: int = 0  # these two are the first rank's
    flush_sync_seconds: float = 0
    tiers: dict[str, Tier] = field(default_factory=dict)
    unreadable_lines: int = 0
    notices: list[str] = field(default_factory=list)

    @property
    def file_bytes(self) -> int:
        return sum(file.size for file in self.files.values())

    @property
    def plain_bytes(self) -> int:
        """What the files would take if this run had not compressed."""
        return self.file_bytes + sum(file.saved_bytes for file in self.files.values())

    def as_dict(self) -> dict[str, Any]:
        tiers = [
            {"name": name, "raw_bytes": tier.candidates.total(), "ratio": tier.ratio, **vars(tier)}
            for name, tier in self.tiers.items()
        ]
        whole = {"file_bytes": self.file_bytes, "plain_bytes": self.plain_bytes}
        ratio = _ratio(self.plain_bytes, self.file_bytes)
        return vars(self) | whole | {"files": sorted(self.files), "ratio": ratio, "tiers": tiers}


def add_up(lines: Iterable[bytes], seconds: float) -> Totals:
    totals = Totals(seconds)
    for line in lines:
        try:
            report = json.loads(line)
        except ValueError:  # appends from several nodes can collide on NFS
            totals.unreadable_lines += 1
            continue
        if "notice" in report:
            totals.notices = list(dict.fromkeys([*totals.notices, report["notice"]]))
            continue
        file = totals.files.setdefault(report["file"], File())
        file.size = report["file_bytes"]
        if report["rank"] == 0:  # which speaks for all
            file.saved_bytes = report["file_saved_bytes"] + (0 if report["file_is_new"] else file.saved_bytes)
            totals.flushes += report["flushes"]
            totals.flush_sync_seconds += report["flush_sync_seconds"]
        totals.raw_bytes += report["raw_bytes"]
        totals.stored_bytes += report["stored_bytes"]
        totals.encoding_seconds += report["encoding_seconds"]
        for use in report["tiers"]:
            tier = totals.tiers.setdefault(use["name"], Tier())
            tier.stored_bytes += use["stored_bytes"]
            tier.replica_bytes += use["replica_bytes"]
            tier.moved_in_bytes += use["moved_in_bytes"]
            tier.write_seconds += use["write_seconds"]
            tier.candidates.update(use["candidates"])
    return totals


def _ratio_text(ratio: float | None) -> str:
    return f"{ratio:.2f}" if ratio else "-"


def show(totals: Totals) -> None:
    if totals.unreadable_lines:
        print(f"hcompress: {totals.unreadable_lines} of the reports could not be read, and are not counted")
    for notice in totals.notices:
        print(printable(f"hcompress: {notice}"))
    if not totals.files and not totals.notices:
        print(
            "hcompress: no staged data was reported. The connector needs a shared HDF5 1.14 or 2.x, leaves small"
            " datasets alone, and reports as a file is closed; --log info tells what it does."
        )
    if not totals.files:
        return
    count = len(totals.files)
    title = (
        f"hcompress: {size_text(totals.plain_bytes)} in {count} file{'s' * (count != 1)}"
        f" stored as {size_text(totals.file_bytes)},"
        f" ratio {_ratio_text(_ratio(totals.plain_bytes, totals.file_bytes))};"
        f" {totals.encoding_seconds:.2f} s of compression in a run of {totals.seconds:.2f} s"
    )
    rows = [
        (
            name,
            size_text(tier.candidates.total()),
            size_text(tier.stored_bytes),
            _ratio_text(tier.ratio),
            size_text(tier.replica_bytes + tier.moved_in_bytes),
            f"{tier.write_seconds:.3f} s",
            shares_text(tier.candidates, most=2),
        )
        for name, tier in totals.tiers.items()
        if tier.stored_bytes or tier.write_seconds or name not in ("destination", "spill")
    ]
    print_table(title, ("Tier", ">Raw", ">Stored", ">Ratio", ">Copies", ">Writing", "Chosen"), rows)
    if totals.flush_sync_seconds > totals.seconds / 2:
        print(
            f"hcompress: syncing after {totals.flushes:,} flushes took {totals.flush_sync_seconds:.2f} s. With"
            " `sync: close` (--sync close) a flush survives a kill but, as with plain HDF5, not a power cut."
        )
