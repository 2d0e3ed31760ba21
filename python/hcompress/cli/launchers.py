"""Has mpirun, mpiexec and srun give our variables to the ranks on other hosts.

It goes by their own variables and leaves the command alone, so it also serves a script that calls one of them. MPICH's
launcher passes on everything by itself.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_BATCH_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")
_LAUNCHERS = ("mpirun", "mpiexec", "srun", "orterun", "prterun")
_HDF5_VARIABLES = ("HDF5_PLUGIN_PATH", "HDF5_VOL_CONNECTOR")


def may_span_hosts(command: Sequence[str]) -> bool:
    is_launcher = any(name in word for word in command for name in _LAUNCHERS)
    return is_launcher or any(name in os.environ for name in _BATCH_JOB_VARIABLES)


@contextlib.contextmanager
def shared_temporary_file(kind: str, is_for_other_hosts: bool) -> Iterator[Path]:
    """Other hosts see the working directory, but not our temporary one."""
    directory = os.getcwd() if is_for_other_hosts and os.access(".", os.W_OK) else None
    descriptor, path = tempfile.mkstemp(prefix=f".hcompress-{kind}-", dir=directory)
    os.close(descriptor)
    try:
        yield Path(path)
    finally:
        Path(path).unlink(missing_ok=True)


def _launchers_path(command: Sequence[str]) -> str:
    named = [str(Path(word).parent) for word in command if "/" in word and Path(word).name.startswith(_LAUNCHERS)]
    return os.pathsep.join(named or os.get_exec_path())


@contextlib.contextmanager
def forwarding(variables: Mapping[str, str], command: Sequence[str]) -> Iterator[dict[str, str]]:
    """Gives the variables with those that have ours forwarded."""
    names = sorted(name for name in variables if name.startswith("HCOMPRESS_") or name in _HDF5_VARIABLES)
    result = dict(variables)

    def add(variable: str, items: Sequence[str], default: str = "") -> None:
        result[variable] = ",".join(filter(None, [variables.get(variable, default), *items]))

    # Slurm, where the job was submitted with a list of what to export.
    exported = variables.get("SLURM_EXPORT_ENV", "ALL")
    if "ALL" not in exported.upper().split(","):
        result["SLURM_EXPORT_ENV"] = ",".join(names if exported.upper() == "NONE" else [exported, *names])
    # Open MPI 5.
    add("PMIX_MCA_pmdl_ompi_include_envars", names, default="OMPI_*")
    # Open MPI 4 refuses this list beside the option -x, so it gets a file of such options unless the user has a list.
    if "OMPI_MCA_mca_base_env_list" in variables:
        result["OMPI_MCA_mca_base_env_list"] = ";".join([variables["OMPI_MCA_mca_base_env_list"], *names])
        yield result
    elif shutil.which("orted", path=_launchers_path(command)):
        with shared_temporary_file("variables", True) as options:
            options.write_text("".join(f"-x {name}\n" for name in names))
            add("OMPI_MCA_mca_base_envar_file_prefix", [str(options)])
            yield result
    else:
        yield result
