"""Installs compilers, emulators and third-party sources, from Debian and conda-forge, each only once."""

import os
import platform
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
WORK = CHECKOUT / "build-platforms"
# Nothing in it depends on the checkout, so it may be a link to another checkout's.
TOOLS = (WORK / "tools").resolve()
# Its zstd, lz4 and liblzma write the bytes that those of environment.yml do, and its HDF5 can be cross-built.
SOURCE_RELEASE = "trixie"


def call(*command, **options):
    """Returns the output, or fails with it."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False, **options)
    if result.returncode != 0:
        shown = " ".join(words[:12])
        raise RuntimeError(f"{shown} ended with {result.returncode}:\n{result.stdout[-6000:]}{result.stderr[-6000:]}")
    return result.stdout


def made_once(name, make):
    """The folder of that name in TOOLS, which make(folder) fills unless it has finished before."""
    folder = TOOLS / name
    finished = folder / ".finished"
    if not finished.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        make(folder)
        finished.touch()
    return folder


def system_apt(*arguments):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    call("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", *arguments, env=environment)


def install_debian_packages(*names):
    listing = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}\n", *names], capture_output=True, check=False)
    if listing.stdout.split() == [b"installed"] * len(names):
        return
    if os.geteuid() != 0:
        raise RuntimeError(f"as root, run: apt-get install {' '.join(names)}")
    system_apt("update")
    system_apt("install", "--no-install-recommends", *names)


def debian_mirror():
    def known():
        return call("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()

    # A fresh container has no lists.
    if not known() and os.geteuid() == 0:
        system_apt("update")
    if not known():
        raise RuntimeError("apt knows no Debian mirror: on Debian, run apt-get update as root")
    return known()[0]


def conda_environment(name, subdir, package):
    def create(folder):
        if shutil.which("micromamba") is None:
            raise RuntimeError("the platform checks need micromamba on PATH")
        channel = ["--override-channels", "--channel", "conda-forge"]
        call("micromamba", "create", "--yes", "--prefix", folder, "--platform", subdir, *channel, package)

    return made_once(name, create)


@cache
def private_apt(kind, release, architecture):
    """An apt-get with lists of its own and nothing installed, on this system's Debian mirror."""
    state = TOOLS / "apt" / architecture
    for folder in ("lists", "archives"):
        (state / folder / "partial").mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (state / "sources.list").write_text(f"{kind} [signed-by={keys}] {debian_mirror()} {release} main\n")
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    call(*apt, "update")
    return apt


def foreign_debian_package(name, architecture):
    """Unpacked with its dependencies, but for the runtimes that the cross compiler brings."""

    def unpack(folder):
        apt = private_apt("deb", platform.freedesktop_os_release()["VERSION_CODENAME"], architecture)
        call(*apt, "install", "--download-only", "--no-install-recommends", name)
        folder.mkdir(exist_ok=True)
        for package in (TOOLS / "apt" / architecture / "archives").glob("*.deb"):
            if not package.name.startswith(("libc6", "libgcc", "libstdc++")):
                call("dpkg-deb", "--extract", package, folder)

    return made_once(f"{architecture}/{name}", unpack)


def debian_source(name):
    def unpack(folder):
        install_debian_packages("dpkg-dev")
        downloads = TOOLS / "downloads" / name
        for stale in (downloads, folder):
            shutil.rmtree(stale, ignore_errors=True)
        downloads.mkdir(parents=True)
        apt = private_apt("deb-src", SOURCE_RELEASE, "amd64")
        call(*apt, "source", "--only-source", "--download-only", name, cwd=downloads)
        call("dpkg-source", "--no-copy", "--extract", next(downloads.glob("*.dsc")), folder)
        shutil.rmtree(downloads)

    return made_once(f"sources/{name}", unpack)


def portable_headers():
    """A prefix with this environment's header-only libraries, and without its headers for x86-64."""

    def copy(folder):
        for name in ("hwy", "nlohmann"):
            shutil.copytree(Path(sys.prefix, "include", name), folder / "include" / name, dirs_exist_ok=True)
        shutil.copy(Path(sys.prefix, "include/xxhash.h"), folder / "include")

    return made_once("headers", copy)
