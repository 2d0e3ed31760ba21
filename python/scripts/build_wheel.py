"""Builds a wheel that holds its libraries and their licences, and the source distribution."""

import argparse
import contextlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import old_runtime
import scikit_build_core.build
from conda_package_streaming.url import stream_conda_info

CHECKOUT = Path(__file__).resolve().parents[2]
PREFIX = Path(sys.prefix)
PLATFORM = f"manylinux_2_28_{platform.machine()}"
COMPILED_IN = ("eigen", "nlohmann_json")
# Anything else, such as the GPL, would change the terms of the whole wheel.
ACCEPTED_LICENCES = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "MIT", "MPL-2.0", "Zlib", "bzip2-1.0.6"}

Package = dict[str, Any]  # a record in conda-meta


def module(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *words], check=True, stdout=sys.stderr)


def only(paths: Iterator[Path]) -> Path:
    (path,) = paths
    return path


def compile_wheel(runtime: Path, directory: Path) -> Path:
    # Beside the main build, whose objects the compiler's cache then finds. Anew, since the toolchain may have changed.
    build = CHECKOUT / "build-wheel"
    shutil.rmtree(build, ignore_errors=True)
    settings = {
        "build-dir": build,
        "cmake.define.HCOMPRESS_OLDEST_RUNTIME": runtime / "libstdc++.so.6",
        # Half-precision conversions, which an old libgcc_s lacks.
        "cmake.define.CMAKE_CXX_STANDARD_LIBRARIES": "-lgcc",
    }
    options = [f"--config-settings={key}={value}" for key, value in settings.items()]
    module("pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", *options, "-w", directory, CHECKOUT)
    return only(directory.glob("*.whl"))


def packages_in(tree: Path) -> Iterator[Package]:
    """Those whose code is in the unpacked wheel."""
    # auditwheel puts a hash into each library's name.
    unclaimed = {"lib/" + re.sub(r"-[0-9a-f]{8}\.so", ".so", path.name) for path in tree.glob("hcompress.libs/*")}
    for path in sorted(PREFIX.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if package["name"] in COMPILED_IN or unclaimed.intersection(package["files"]):
            unclaimed.difference_update(package["files"])
            yield package
    if unclaimed:
        raise ValueError(f"no package of {PREFIX} has {', '.join(sorted(unclaimed))}, so the licence is unknown")


def licence_files(package: Package) -> dict[str, bytes]:
    """From conda's cache, or from the package itself if that has been cleaned."""
    cached = Path(package.get("extracted_package_dir") or os.devnull, "info/licenses")
    files = {str(path.relative_to(cached)): path.read_bytes() for path in cached.rglob("*") if path.is_file()}
    if not files:
        for archive, member in stream_conda_info(package["url"]):
            if member.isfile() and member.name.startswith("info/licenses/") and ".." not in member.name:
                files[str(PurePath(member.name).relative_to("info/licenses"))] = archive.extractfile(member).read()
    if not files:
        raise ValueError(f"the package {package['name']} comes without the text of its licence")
    return files


def add_licences(tree: Path) -> None:
    folder = only(tree.glob("*.dist-info")) / "licenses" / "bundled"
    lines = [
        "This wheel holds code of these conda-forge packages. Their licences are in the folders beside this file.\n"
    ]
    for package in packages_in(tree):
        if not ACCEPTED_LICENCES.intersection(package["license"].split(" OR ")):
            raise ValueError(f"{package['name']} is under {package['license']}, and cannot be bundled")
        lines.append(f"{package['name']} {package['version']}: {package['license']}")
        for name, text in licence_files(package).items():
            path = folder / package["name"] / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    lines.append("\nEigen is unmodified, and its source is at https://eigen.tuxfamily.org.\n")
    (folder / "README").write_text("\n".join(lines))


def build_wheel(runtime: Path, scratch: Path, directory: Path) -> Path:
    plain = compile_wheel(runtime, scratch / "plain")
    module("auditwheel", "repair", "--no-update-tags", "-w", scratch / "bundled", plain)
    module("wheel", "unpack", "--dest", scratch / "tree", only(scratch.glob("bundled/*.whl")))
    tree = only(scratch.glob("tree/*"))
    add_licences(tree)
    old_runtime.adapt(tree / "hcompress.libs", runtime, scratch)
    module("wheel", "pack", "--dest-dir", scratch, tree)
    # This bundles nothing more. It gives the tag, or refuses it.
    module("auditwheel", "repair", "--plat", PLATFORM, "--only-plat", "-w", scratch / "tagged", *scratch.glob("*.whl"))
    return Path(shutil.copy(only(scratch.glob("tagged/*.whl")), directory))


def build_sdist(directory: Path) -> Path:
    with contextlib.chdir(CHECKOUT), contextlib.redirect_stdout(sys.stderr):
        return directory / scikit_build_core.build.build_sdist(str(directory))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run wheel", description=__doc__)
    parser.add_argument("--runtime", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("directory", type=Path, nargs="?", default=CHECKOUT / "dist", help="default: dist")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        print(build_wheel(arguments.runtime / "lib", Path(scratch), arguments.directory))
    print(build_sdist(arguments.directory.resolve()))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"run wheel: {error}")
