"""The user's environment variables: what is wrong with them, and the ones that trials run under."""

import os
from collections.abc import Mapping

from hcompress._library import PLUGIN_PATH
from hcompress.cli.doctor.findings import Finding

SET_PLUGIN_PATH = 'eval "$(hcompress env --filter-only)"'
Variables = Mapping[str, str]


def connector_in(variables: Variables) -> tuple[str, str | None]:
    """The name of the selected connector, and the FILE of its config=FILE."""
    name, _, settings = variables.get("HDF5_VOL_CONNECTOR", "").strip().partition(" ")
    return name or "native", settings.strip().removeprefix("config=") or None


def without_settings(variables: Variables) -> dict[str, str]:
    """Without any connector or setting of ours. Those are checked once, so that they do not fail every trial."""
    return {
        name: value
        for name, value in variables.items()
        if name == "HCOMPRESS_LIBRARY" or not name.startswith(("HCOMPRESS_", "HDF5_VOL_CONNECTOR"))
    }


def repaired(variables: Variables) -> tuple[dict[str, str], str | None]:
    """The variables with the plugins in reach, and the line that makes them so, if any is needed."""
    result, lines = dict(variables), []
    if result.get("HDF5_PLUGIN_PRELOAD") == "::":
        del result["HDF5_PLUGIN_PRELOAD"]
        lines.append("unset HDF5_PLUGIN_PRELOAD")
    # First, since some versions of HDF5 give up at a directory that is missing.
    present = result.get("HDF5_PLUGIN_PATH", "")
    if os.path.realpath(present.partition(":")[0] or "/") != PLUGIN_PATH:
        result["HDF5_PLUGIN_PATH"] = f"{PLUGIN_PATH}:{present}".rstrip(":")
        lines.append(SET_PLUGIN_PATH)
    return result, "; ".join(lines) or None


def check_variables(variables: Variables) -> list[Finding]:
    findings = []
    if variables.get("HDF5_PLUGIN_PRELOAD") == "::":
        findings.append(Finding("HDF5_PLUGIN_PRELOAD", "it turns off all plugins", "unset HDF5_PLUGIN_PRELOAD"))
    if (connector := connector_in(variables)[0]) not in ("native", "hcompress"):
        text = f"it selects '{connector}', and hcompress cannot be stacked with that"
        findings.append(Finding("HDF5_VOL_CONNECTOR", text, "unset HDF5_VOL_CONNECTOR"))
    if ":" in PLUGIN_PATH:
        text = f"it cannot hold {PLUGIN_PATH}: install hcompress in a path without a colon"
        findings.append(Finding("HDF5_PLUGIN_PATH", text))
    return findings
