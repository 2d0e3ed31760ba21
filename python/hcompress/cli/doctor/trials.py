"""Has each HDF5 read a file that needs the filter, and write one through the connector."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from hcompress._filter import Filter, options_of
from hcompress._library import CONNECTOR_PATH, PLUGIN_PATH
from hcompress.cli.doctor import probe
from hcompress.cli.doctor.children import Outcome, run_child, script_command
from hcompress.cli.doctor.findings import Finding
from hcompress.cli.doctor.hosts import Host
from hcompress.cli.doctor.variables import Variables, connector_in, repaired, without_settings

_TO_GZIP = "hcompress repack --to gzip FILE COPY"


@dataclass
class Report:
    name: str
    version: str | None = None
    library: str | None = None
    mpi: str | None = None
    mpi_library: str | None = None
    filter: str = "not tried"
    connector: str = "not tried"
    mpi_job: str = "not tried"
    findings: list[Finding] = field(default_factory=list)

    def add(self, text: str, remedy: str | None = None, *, is_problem: bool = True) -> None:
        self.findings.append(Finding(self.name, text, remedy, is_problem))

    @property
    def is_too_old_for_connector(self) -> bool:
        return self.version is not None and [*map(int, self.version.split("."))] < [1, 14]


class Trials:
    """Keeps its files in `folder`."""

    def __init__(self, folder: Path, variables: Variables, seconds: float) -> None:
        self._folder, self._seconds = folder, seconds
        self._is_selected = connector_in(variables)[0] == "hcompress"
        self._given = without_settings(variables)
        self._repaired, self._repair = repaired(self._given)
        self._sample, self._config = folder / "sample.h5", folder / "config.yaml"
        self._config.write_text("tiers: []\n")
        with h5py.File(self._sample, "w", locking=False) as file:
            file.create_dataset("x", data=np.array(probe.VALUES, "i4"), **Filter())

    def _probe(self, host: str, action: str, file: Path, variables: Variables, launch: Sequence[str] = ()) -> Outcome:
        command = [*launch, *script_command(probe.__file__, host, action, str(file))]
        return run_child(command, variables, self._seconds)

    def _read(self, host: Host, variables: Variables) -> Outcome:
        """With the probe's facts, and the dumper's verdict if there is one."""
        probed = self._probe(host.probed, "read", self._sample, variables) if host.probed else Outcome("", None)
        if not host.dumper:
            return probed
        dumped = run_child([host.dumper, self._sample], variables, self._seconds)
        has_values = str(probe.VALUES[-1]) in dumped.output
        return Outcome(probed.output, None if has_values else dumped.failure or "it printed no values")

    def write(self, host: str, launch: Sequence[str] = (), variables: Variables | None = None) -> str | None:
        """Through the connector, by default as under `hcompress run`. Returns why that failed."""
        path = Path(tempfile.mkdtemp(dir=self._folder), "written.h5")
        selected = {"HDF5_VOL_CONNECTOR": "hcompress", "HCOMPRESS_CONFIG": str(self._config)}
        action = "write-mpi" if launch else "write"
        if failure := self._probe(host, action, path, {**(variables or self._repaired), **selected}, launch).failure:
            return failure
        try:
            with h5py.File(path, locking=False) as file:
                if options_of(file["x"]) is None:
                    return "HDF5 wrote the file without it"
                return None if np.array_equal(file["x"], probe.VALUES) else "the file has wrong values"
        except (OSError, KeyError) as error:
            return f"the file cannot be read: {error}"

    def _try_filter(self, host: Host, report: Report) -> None:
        first = last = self._read(host, self._given)
        if first.failure and self._repair:
            last = self._read(host, self._repaired)
        facts = first.facts | last.facts
        report.version, report.library, report.mpi, report.mpi_library = map(
            facts.get, ("version", "library", "mpi", "mpi_library")
        )
        if last.failure:
            report.filter = "fails"
            report.add(f"cannot read through the filter, even with the plugin path set: {last.failure}", _TO_GZIP)
        elif not first.failure:
            report.filter = "found"
            if facts.get("plugin") and os.path.dirname(facts["plugin"]) != PLUGIN_PATH:
                report.add(f"uses another copy of the filter, {facts['plugin']}", self._repair, is_problem=False)
        elif host.is_package:
            report.filter = "after import"
            report.add("finds the filter only after `import hcompress`", self._repair, is_problem=False)
        else:
            report.filter = "not found"
            report.add("does not find the filter", self._repair)

    def _try_connector(self, probed: str, report: Report) -> None:
        unselect = "unset HDF5_VOL_CONNECTOR" if self._is_selected else None
        if report.is_too_old_for_connector or not CONNECTOR_PATH.is_file():
            report.connector = "unsupported"
            cause = "it needs HDF5 1.14 or later" if CONNECTOR_PATH.is_file() else "hcompress was built without it"
            report.add(f"cannot use the connector, since {cause}", unselect, is_problem=self._is_selected)
        elif failure := self.write(probed):
            report.connector = "fails"
            report.add(f"cannot write through the connector: {failure}", unselect or "hcompress repack FILE COPY")
        elif self._is_selected and self._repair and self.write(probed, variables=self._given):
            report.connector = "not found"
            report.add("does not find the connector that HDF5_VOL_CONNECTOR selects", self._repair)
        else:
            report.connector = "works"

    def examine(self, host: Host) -> Report:
        report = Report(host.name)
        if host.probed or host.dumper:
            self._try_filter(host, report)
        if not host.probed:
            report.add("links no shared HDF5: it is static, a script, or loads HDF5 later", is_problem=False)
        elif report.filter != "fails":
            self._try_connector(host.probed, report)
        return report
