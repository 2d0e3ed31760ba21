"""Show what is staged, where, and for which file."""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

from hcompress._library import Json
from hcompress._staging import holders, status
from hcompress.cli.output import print_table, printable, size_text

_STATES = {
    "open": "being written",
    "draining": "being drained",
    "staged": "waits for `hcompress drain`",
    "interrupted": "its writer died: run `hcompress drain`",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="by default, all that have staged data")
    parser.add_argument("--config", type=Path, help="the writer's configuration; by default HCOMPRESS_CONFIG")


def by_file(staged: list[Json]) -> list[Json]:
    """Adds up the processes that wrote one file."""
    files: dict[tuple[str, bool, str], Json] = {}
    for one in staged:
        if "file" not in one:
            continue
        same = {key: one[key] for key in ("file", "file_exists", "state")}
        empty = {"chunks": 0, "bytes": 0, "tiers": Counter(), "datasets": Counter(), "writers": []}
        empty |= {"partner_copies": 0, "survives": {"tiers": None, "hosts": None}}
        total = files.setdefault((one["file"], one["file_exists"], one["state"]), same | empty)
        total["chunks"] += one["chunks"]
        total["partner_copies"] += one["partner_copies"]
        total["bytes"] += one["bytes"]
        for kind, count in total["survives"].items():  # None stands for any number
            total["survives"][kind] = min((n for n in (count, one["survives"][kind]) if n is not None), default=None)
        total["tiers"].update(one["tiers"])
        total["datasets"].update(one["datasets"])
        total["writers"].append({key: one[key] for key in ("host", "process", "rank", "time")})
    return [files[key] for key in sorted(files)]


def hosts_text(chunks_by_host: dict[str, int]) -> str:
    return ", ".join(f"{host or 'an unknown host'} ({count:,})" for host, count in chunks_by_host.items())


def _holders(path: Path, is_staged_here: bool) -> Json:
    """The file's own word, which covers the tiers of other hosts too."""
    try:
        return {"file": str(path), "chunks_by_host": holders(path)}
    except OSError as error:
        # One that is being written or was left in a crash need not open, and the tiers say why.
        return {"file": str(path), "chunks_by_host": {}} | ({} if is_staged_here else {"problem": str(error)})


def _survival_text(file: Json) -> str:
    def some(count: int, thing: str) -> str:
        return f"any {count} {thing}s" if count > 1 else f"any one {thing}"

    tiers, hosts = file["survives"]["tiers"], file["survives"]["hosts"]
    if tiers is None:
        return "this host has only copies of other hosts' chunks"
    losses = ["all hosts"] if hosts is None else [some(hosts, "host")] if hosts else []
    losses += [some(tiers, "tier")] if tiers else []
    if not losses:
        return "it would survive the loss of no tier and no host"
    missing = "" if hosts != 0 and tiers else f", but not of {'its host' if tiers else 'its tier'}"
    return f"it would survive the loss of {' or '.join(losses)}{missing}"


def _row(file: Json) -> list[str]:
    since = min(writer["time"] for writer in file["writers"])
    return [
        printable(file["file"]),
        _STATES[file["state"]] if file["file_exists"] else "the file is gone or has moved",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(since)),
        f"{file['chunks']:,}",
        size_text(file["bytes"]),
        ", ".join(f"{tier} {size_text(size)}" for tier, size in file["tiers"].items()),
    ]


def _print(tiers: list[Json], files: list[Json], damaged: list[str], named: list[Json]) -> None:
    sizes = ("capacity", "used", "uncommitted", "hot")
    rows = [[tier["name"], tier["path"], *(size_text(tier[key]) for key in sizes)] for tier in tiers]
    print_table("Tiers", ["Name", "Path", ">Capacity", ">Used", ">Of that, uncommitted", ">Hot replicas"], rows)
    if files:
        print_table("Staged", ["File", "State", "Since", ">Chunks", ">Size", "Where"], map(_row, files))
        for file in files:
            if file["chunks"]:
                print(printable(f"{file['file']}: {_survival_text(file)}."))
    elif not damaged and not any(file["chunks_by_host"] or "problem" in file for file in named):
        print("Nothing is staged." if named else "Nothing is staged in this host's tiers.")
    for file in named:
        if hosts := hosts_text(file["chunks_by_host"]):
            print(printable(f"{file['file']} is incomplete. These hosts have chunks to drain: {hosts}."))
        elif "problem" in file:
            print(printable(f"Nothing is staged here for {file['file']}. Other hosts are not known: {file['problem']}"))
    for problem in damaged + [tier["problem"] for tier in tiers if "problem" in tier]:
        print(printable(problem))
    if damaged or not all(file["file_exists"] for file in files):
        print("Run `hcompress drain` on a moved file. `hcompress drain --discard` deletes data whose file is gone.")


def run(arguments: argparse.Namespace) -> int:
    paths = list(dict.fromkeys(arguments.files))
    answers = [status(file, arguments.config) for file in paths or [None]]
    staged = [one for answer in answers for one in answer["staged"]]
    tiers, files = answers[0]["tiers"], by_file(staged)
    damaged = [one["problem"] for one in staged if "problem" in one]
    named = [_holders(path, bool(answer["staged"])) for path, answer in zip(paths, answers, strict=False)]
    if arguments.json:
        print(json.dumps({"tiers": tiers, "files": files, "damaged_journals": damaged, "named": named}, indent=2))
    else:
        _print(tiers, files, damaged, named)
    return 0
