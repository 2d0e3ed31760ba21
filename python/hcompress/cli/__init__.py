"""The `hcompress` command."""

import argparse
import os
import sys

from hcompress.cli.commands import advise, drain, env, inspect, profile, repack, run, status, verify

_COMMANDS = {
    "run": run,
    "env": env,
    "advise": advise,
    "repack": repack,
    "inspect": inspect,
    "status": status,
    "drain": drain,
    "verify": verify,
    "profile": profile,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hcompress", description="Compression and tiered staging for HDF5.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON instead of tables")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    # The connector shows datasets as the program made them, not as they are stored. HDF5 has read this already.
    if arguments.command not in ("run", "env") and os.environ.pop("HDF5_VOL_CONNECTOR", ""):
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    try:
        exit_status: int = _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError) as error:
        print(f"hcompress {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return exit_status
