"""The `hcompress` command."""

import argparse
import importlib
import os
import sys
from types import ModuleType

_COMMANDS = ("run", "env", "advise", "repack", "compare", "inspect", "status", "drain", "verify", "profile", "doctor")


def _module_of(command: str) -> ModuleType:
    return importlib.import_module(f"hcompress.cli.commands.{command}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hcompress", description="Compression and tiered staging for HDF5.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # Importing them all takes longer than many a command does.
    for name in [name for name in _COMMANDS if name in sys.argv[1:2]] or _COMMANDS:
        module = _module_of(name)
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
        exit_status: int = _module_of(arguments.command).run(arguments)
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
