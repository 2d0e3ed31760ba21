"""Whether the settings are valid, and each tier takes data and gives it back."""

import json
import os
import re
import shlex
import shutil
import sys
import uuid
from pathlib import Path

import hcompress
from hcompress._library import Json, thread_count
from hcompress._staging import status
from hcompress.cli.doctor.children import Outcome, run_child, script_command
from hcompress.cli.doctor.findings import Finding
from hcompress.cli.doctor.variables import Variables, connector_in, without_settings
from hcompress.cli.output import size_text

_LEAST_ROOM = 1 << 20
_EDIT = "${EDITOR:-vi}"


def _print_status(config: str) -> None:
    thread_count()
    print(json.dumps(status(None, config or None)))


def _try_directory(config: str, directory: str) -> None:
    name, data = f"doctor-{uuid.uuid4()}", os.urandom(4096)
    hcompress.put(name, data, config=config)
    try:
        if hcompress.get(name, config=config).tobytes() != data:
            raise OSError("it gave other bytes back")
    finally:
        hcompress.remove(name, config=config)
    print(json.dumps({"free": shutil.disk_usage(directory).free}))


def _in_child(variables: Variables, seconds: float, *arguments: str) -> Outcome:
    return run_child(script_command(__file__, *arguments), variables, seconds)


def _write_to(tier: Json, folder: Path, variables: Variables, seconds: float) -> Json:
    """Alone in a configuration and with room to spare, so that it is not passed over."""
    directory, config = tier["path"].replace("{rank}", "0"), folder / "tier.yaml"
    alone = {"name": tier["name"], "path": directory, "capacity": tier["used"] + 64 * _LEAST_ROOM}
    config.write_text(json.dumps({"tiers": [alone]}, ensure_ascii=False), errors="surrogateescape")
    outcome = _in_child(without_settings(variables), seconds, str(config), directory)
    if outcome.failure is None:
        return outcome.facts
    cause = re.search(r"is failing: (.*)\)", outcome.failure)  # the rest is advice on named buffers
    return {"problem": cause[1] if cause else outcome.failure}


def _finding_of(tier: Json, config: str | None) -> Finding | None:
    subject, room = f"tier {tier['name']}", tier["capacity"] - tier["used"] + tier["hot"]
    edit = f"{_EDIT} {shlex.quote(config)}" if config else "hcompress profile --destination DIRECTORY"
    if "problem" in tier:
        return Finding(subject, f"cannot be used: {tier['problem']}", edit)
    if tier["used"] > tier["hot"] and room < _LEAST_ROOM:
        return Finding(subject, "is full", f"hcompress status{_config_option(config)}")
    if tier.get("free", room) < room:
        text = f"may take {size_text(room)} more, but its file system has only {size_text(tier['free'])} free"
        return Finding(subject, text, edit, is_problem=False)
    return None


def _config_option(config: str | None) -> str:
    return f" --config {shlex.quote(config)}" if config else ""


def _finding_of_staged(staged: Json, config: str | None) -> Finding | None:
    drain = f"hcompress drain{_config_option(config)}"
    if "problem" in staged:
        return Finding("staged data", staged["problem"], f"hcompress status{_config_option(config)}")
    if staged["state"] not in ("staged", "interrupted"):
        return None
    if not staged["file_exists"]:
        text = "is gone or has moved, and its data is still staged"
        return Finding(staged["file"], text, f"{drain} NEW_NAME  # or, if it is gone: {drain} --discard")
    has_died = staged["state"] == "interrupted"
    text = "is incomplete, since its writer died" if has_died else "waits to be drained"
    return Finding(staged["file"], text, f"{drain} {shlex.quote(staged['file'])}", is_problem=has_died)


def _remedy_for_settings(failure: str, config: str | None, variables: Variables) -> str | None:
    if named := [name for name in re.findall(r"HCOMPRESS_\w+", failure) if name in variables]:
        return f"unset {named[0]}"
    if config and os.path.exists(config):
        return f"{_EDIT} {shlex.quote(config)}"
    if connector_in(variables)[1]:
        return 'export HDF5_VOL_CONNECTOR="hcompress config=FILE"'
    return "export HCOMPRESS_CONFIG=FILE" if config else None


def check_tiers(
    config: str | None, folder: Path, variables: Variables, seconds: float
) -> tuple[list[Json], list[Finding]]:
    unselected = {name: value for name, value in variables.items() if name != "HDF5_VOL_CONNECTOR"}
    outcome = _in_child(unselected, seconds, config or "")
    if failure := outcome.failure:
        return [], [Finding("configuration", failure, _remedy_for_settings(failure, config, variables))]
    tiers, staged = outcome.facts["tiers"], outcome.facts["staged"]
    for tier in tiers:
        # For the status, a server has been asked already whether it would do.
        if "problem" not in tier and "://" not in tier["path"]:
            tier |= _write_to(tier, folder, variables, seconds)
        tier["usable"] = "problem" not in tier
    findings = [*(_finding_of(tier, config) for tier in tiers), *(_finding_of_staged(one, config) for one in staged)]
    return tiers, list(dict.fromkeys(filter(None, findings)))


if __name__ == "__main__":
    try:
        if sys.argv[2:]:
            _try_directory(*sys.argv[1:])
        else:
            _print_status(sys.argv[1])
    except (OSError, ValueError) as error:
        sys.exit("hcompress: " + " ".join(str(error).split()))
