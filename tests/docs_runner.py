"""python docs_runner.py PAGE: runs the examples of a Markdown page, in order, in the current directory.

`sh` and `python` blocks must succeed, and `yaml` blocks must be valid configurations. The Python blocks share their
names. Comments on the lines before a block change what happens to it:

    <!-- not run: REASON -->    only its syntax is checked, as for a script with #SBATCH lines
    <!-- file: NAME -->         it is saved under that name instead of being run
    <!-- setup: COMMAND -->     this shell command runs first
"""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

BLOCK = re.compile(
    r"^(?P<markers>(?: *<!--.*-->\n\n?)*) *```(?P<language>\S*)\n(?P<code>(?s:.*?))^ *```$", re.MULTILINE
)
SHELLS = ("sh", "bash", "shell")
# From before `import hcompress`, which would give the shell blocks a plugin path that their reader does not have.
SHELL_VARIABLES = dict(os.environ)


@dataclass
class Block:
    place: str
    language: str
    code: str
    markers: dict[str, str]


def blocks_of(page):
    text = page.read_text()
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("code")) + 1
        markers = dict(re.findall(r"<!-- *(not run|file|setup): *(.+?) *-->", match["markers"]))
        yield Block(f"{page.name}, line {line}", match["language"], textwrap.dedent(match["code"]), markers)


def shell(code, *options):
    command = ["bash", "-e", "-o", "pipefail", *options, "-c", code]
    subprocess.run(command, env=SHELL_VARIABLES, stdin=subprocess.DEVNULL, check=True)


def run(block, names):
    print(f"== {block.place}", flush=True)
    if "setup" in block.markers:
        shell(block.markers["setup"])
    if "file" in block.markers:
        Path(block.markers["file"]).write_text(block.code)
    runs = not block.markers.keys() & {"not run", "file"} and "#SBATCH" not in block.code
    if block.language in SHELLS:
        shell(block.code, "-x" if runs else "-n")
    elif block.language == "python":
        program = compile(block.code, block.place, "exec")
        if runs:
            exec(program, names)
    elif block.language == "yaml" and "not run" not in block.markers:
        Path("example.yaml").write_text(block.code)
        shell("hcompress env --config example.yaml")


if __name__ == "__main__":
    import hcompress

    names = {"h5py": h5py, "np": np, "hcompress": hcompress, "array": np.arange(1e5).reshape(100, -1)}
    for block in blocks_of(Path(sys.argv[1])):
        run(block, names)
