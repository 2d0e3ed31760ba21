"""Print the variables that select the connector, for: eval "$(hcompress env)"."""

import argparse
import json
import os
import shlex
import sys

from hcompress.cli import variables

_ASSIGNMENTS = {"sh": "export {}={};", "csh": "setenv {} {};", "fish": "set -gx {} {};"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    variables.add_arguments(parser)
    parser.add_argument("--shell", choices=_ASSIGNMENTS, default="sh", help="whose syntax to print (default: sh)")


def run(arguments: argparse.Namespace) -> int:
    wanted = variables.checked(arguments)
    if arguments.json:
        print(json.dumps(wanted, indent=2))
        return 0
    lines = (_ASSIGNMENTS[arguments.shell].format(name, shlex.quote(value)) + "\n" for name, value in wanted.items())
    sys.stdout.buffer.write(os.fsencode("".join(lines)))
    return 0
