"""Try the filter, the connector and the tiers with each HDF5 here, and say how to mend what fails."""

import argparse
import json
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from hcompress._integration import inherited
from hcompress._library import PLUGIN_PATH, Json
from hcompress.cli.doctor.findings import Finding
from hcompress.cli.doctor.hosts import find_hosts
from hcompress.cli.doctor.mpi import Launcher, check_mpi, find_launcher
from hcompress.cli.doctor.tiers import check_tiers
from hcompress.cli.doctor.trials import Report, Trials
from hcompress.cli.doctor.variables import check_variables, connector_in, without_settings
from hcompress.cli.output import print_table, printable, size_text

_MOST_CHILDREN = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hosts = "a program, an HDF5 library, or h5py, netCDF4 or tables (default: the usual ones that are installed)"
    parser.add_argument("hosts", nargs="*", metavar="PROGRAM", help=hosts)
    parser.add_argument("--config", metavar="FILE", help="the configuration (default: the connector's)")
    parser.add_argument("--mpi", action="store_true", help="also run two ranks with mpiexec on each parallel HDF5")
    parser.add_argument("--timeout", type=float, default=30, metavar="SECONDS", help="for each trial (default: 30)")


def _print_hosts(reports: Sequence[Report], launcher: Launcher | None) -> None:
    rows = [[r.name, r.version or "?", r.filter, r.connector, r.library or "?"] for r in reports]
    print_table("HDF5", ["Used by", "Version", "Filter", "Connector", "Library"], rows)
    rows = [[r.name, r.mpi, r.mpi_job, r.mpi_library or "?"] for r in reports if r.mpi]
    if launcher:
        rows.append(["(launcher)", f"{launcher.family or '?'} {launcher.version or ''}", "", launcher.path])
    if rows:
        print_table("MPI", ["Used by", "Version", "Two ranks", "Path"], rows)


def _print_tiers(tiers: Sequence[Json]) -> None:
    rows = []
    for tier in tiers:
        sizes = (size_text(tier[key]) if key in tier else "" for key in ("capacity", "used", "free"))
        rows.append([tier["name"], "yes" if tier["usable"] else "no", *sizes, tier["path"]])
    if rows:
        print_table("Tiers", ["Name", "Usable", ">Capacity", ">Used", ">Free", "Path"], rows)


def _print_findings(label: str, findings: Sequence[Finding]) -> None:
    subjects: dict[tuple[str, str | None], list[str]] = {}
    for finding in findings:
        subjects.setdefault((finding.text, finding.remedy), []).append(finding.subject)
    for (text, remedy), names in subjects.items():
        print(printable(f"{label}: {', '.join(names)}: {text}" + (f"\n    {remedy}" if remedy else "")))


def run(arguments: argparse.Namespace) -> int:
    variables, seconds = inherited.VARIABLES, arguments.timeout
    if not seconds > 0:
        raise ValueError("--timeout must be above zero")
    config = arguments.config or connector_in(variables)[1] or variables.get("HCOMPRESS_CONFIG")
    # This process writes the sample, which a bad setting must not prevent.
    for name in os.environ.keys() - without_settings(os.environ).keys():
        del os.environ[name]
    # Under a launcher, other hosts see the working directory, but not our temporary one.
    parent = os.getcwd() if arguments.mpi and os.access(".", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".hcompress-doctor-", dir=parent) as folder:
        trials = Trials(Path(folder), variables, seconds)
        hosts = find_hosts(arguments.hosts, variables, seconds)
        with ThreadPoolExecutor(_MOST_CHILDREN) as pool:
            checked_tiers = pool.submit(check_tiers, config, Path(folder), variables, seconds)
            reports = list(pool.map(trials.examine, hosts))
        launcher = find_launcher(variables, seconds)
        check_mpi(reports, launcher, trials, run_jobs=arguments.mpi)
    tiers, of_tiers = checked_tiers.result()
    findings = [*check_variables(variables), *(found for report in reports for found in report.findings), *of_tiers]
    problems = [finding for finding in findings if finding.is_problem]
    notes = [finding for finding in findings if not finding.is_problem]
    if arguments.json:
        whole = {
            "ok": not problems,
            "plugins": PLUGIN_PATH,
            "hdf5": [{key: value for key, value in vars(report).items() if key != "findings"} for report in reports],
            "launcher": asdict(launcher) if launcher else None,
            "config": config,
            "tiers": tiers,
        }
        for key, some in (("problems", problems), ("notes", notes)):
            whole[key] = [{"subject": one.subject, "text": one.text, "remedy": one.remedy} for one in some]
        print(json.dumps(whole, indent=2))
    else:
        _print_hosts(reports, launcher)
        _print_tiers(tiers)
        _print_findings("Note", notes)
        _print_findings("Problem", problems)
        if not problems:
            print("Nothing is wrong.")
    return 1 if problems else 0
