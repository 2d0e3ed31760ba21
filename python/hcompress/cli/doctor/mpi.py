"""Whether the launcher on PATH belongs to the MPI that a parallel HDF5 has, and whether a job runs."""

import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hcompress.cli.doctor.children import run_child
from hcompress.cli.doctor.trials import Report, Trials
from hcompress.cli.doctor.variables import Variables

_FAMILIES = {"Open MPI": "Open MPI|OpenRTE", "MPICH": r"MPICH|HYDRA|MVAPICH|Intel\(R\) MPI"}


@dataclass(frozen=True)
class Launcher:
    path: str
    family: str | None
    version: str | None


def _family(text: str) -> str | None:
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, text)), None)


def find_launcher(variables: Variables, seconds: float) -> Launcher | None:
    if not (path := shutil.which("mpiexec") or shutil.which("mpirun")):
        return None
    text = run_child([path, "--version"], variables, seconds).output
    version = re.search(r"\d+(\.\d+)+", text)
    return Launcher(path, _family(text), version[0] if version else None)


def _own_launcher_first(report: Report) -> str:
    beside = Path(report.mpi_library or "/lib/none").parents[1] / "bin"
    folder = shlex.quote(str(beside)) if report.mpi_library and (beside / "mpiexec").exists() else "MPI_PREFIX/bin"
    return f"export PATH={folder}:$PATH"


def check_mpi(reports: Sequence[Report], launcher: Launcher | None, trials: Trials, *, run_jobs: bool) -> None:
    """Adds to the reports. Hosts that share a library share its job."""
    failures: dict[str, str | None] = {}
    for report in reports:
        if not report.mpi or not report.library:
            continue
        family = _family(report.mpi)
        if launcher is None:
            text = f"has {report.mpi}, but PATH has no mpiexec"
            report.add(text, _own_launcher_first(report), is_problem=run_jobs)
        elif family and launcher.family and family != launcher.family:
            report.add(f"has {report.mpi}, but {launcher.path} is {launcher.family}'s", _own_launcher_first(report))
        elif family is None:
            text = f"has {report.mpi}, and the connector serves only the interfaces of Open MPI and MPICH"
            report.add(text, is_problem=False)
        elif run_jobs and report.connector == "works":
            if report.library not in failures:
                failures[report.library] = trials.write(report.library, [launcher.path, "-n", "2"])
            report.mpi_job = "fails" if failures[report.library] else "works"
            if failure := failures[report.library]:
                # That shows the launcher's whole message, if it is the launcher that refuses.
                report.add(f"a job of two ranks fails: {failure}", f"{shlex.quote(launcher.path)} -n 2 true")
