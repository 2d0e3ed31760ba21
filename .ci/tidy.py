"""Runs clang-tidy on every compiled file, or on those under the given paths.

A file is skipped if it passed before with the same preprocessed text, command and settings.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = BUILD / "tidy-passed"


def output_of(*command: str, cwd: str | None = None) -> bytes:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE).stdout


def compiler_headers(compiler: str) -> list[str]:
    """Points clang at the environment's C and C++ libraries, which it does not find by itself."""
    sysroot = output_of(compiler, "-print-sysroot").decode().strip()
    install_dir = Path(output_of(compiler, "-print-libgcc-file-name").decode().strip()).parent
    flags = [f"--gcc-install-dir={install_dir}", f"--sysroot={sysroot}", f"-isystem{Path(compiler).parents[1]}/include"]
    return [f"--extra-arg={flag}" for flag in flags]


def passes(entry: dict[str, str]) -> bool:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    tidy = ["clang-tidy", "--quiet", "-p", str(BUILD), *compiler_headers(command[0]), entry["file"]]
    # With comments, since they can silence a check.
    text = output_of(*command, "-E", "-C", "-dD", cwd=entry["directory"])
    settings = output_of(*tidy, "--dump-config") + output_of("clang-tidy", "--version")
    stamp = PASSED / hashlib.sha256(entry["command"].encode() + settings + text).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run(tidy, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout, flush=True)
    return result.returncode == 0


def main() -> int:
    wanted = [Path(path).resolve() for path in sys.argv[1:]] or [ROOT]
    entries = [
        entry
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if any(Path(entry["file"]).is_relative_to(path) for path in wanted)
        and not Path(entry["file"]).is_relative_to(BUILD)
    ]
    PASSED.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, entries)).count(False)
    print(f"clang-tidy: {failures} of {len(entries)} files have findings")
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main())
