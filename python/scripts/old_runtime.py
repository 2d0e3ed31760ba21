"""Makes bundled libraries load beside an old libstdc++ and libgcc_s.

conda-forge builds with a recent GCC, so a few of its libraries call runtime functions that an old system lacks. They
get those from one more bundled library, which is linked from the compiler's archives.
"""

import os
import subprocess
from pathlib import Path

from elftools.elf.elffile import ELFFile

RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
BACKPORTS = "libhcompress_backports.so"
# Under names of our own, so that they replace nobody else's.
PREFIX = "hcompress_backport_"
# libgcc.a hides its functions, and an alias would be hidden too. An indirect function needs no signature.
FORWARDER = """
extern void target_{index}(void) __asm__("{name}");
static void (*resolve_{index}(void))(void) {{ return target_{index}; }}
void {prefix}{name}(void) __attribute__((ifunc("resolve_{index}")));
"""


def call(*words: str | Path, stdin: str = "") -> None:
    subprocess.run(words, input=stdin, text=True, check=True)


def versions_in(library: Path) -> set[str]:
    with library.open("rb") as stream:
        definitions = ELFFile(stream).get_section_by_name(".gnu.version_d")
        return {next(names).name for _, names in definitions.iter_versions()}


def newer_functions(library: Path, known: set[str]) -> list[str]:
    """Those that it takes from the runtime in a version that is not known."""
    with library.open("rb") as stream:
        elf = ELFFile(stream)
        needs, versions = (elf.get_section_by_name(name) for name in (".gnu.version_r", ".gnu.version"))
        newer = {
            version["vna_other"]
            for file, wanted in (needs.iter_versions() if needs else ())
            for version in wanted
            if file.name in RUNTIME and version.name not in known
        }
        symbols = enumerate(elf.get_section_by_name(".dynsym").iter_symbols())
        found = [symbol for index, symbol in symbols if newer and versions.get_symbol(index)["ndx"] in newer]
    if data := [symbol.name for symbol in found if symbol["st_info"]["type"] != "STT_FUNC"]:
        raise ValueError(f"{library.name} needs data of a newer C++ runtime, {', '.join(data)}: pin an older build")
    return [symbol.name for symbol in found]


def forget_newer_versions(library: Path, known: set[str]) -> None:
    """The loader insists on every listed version, used or not. So each newer one becomes a repeat of an older one."""
    content = bytearray(library.read_bytes())
    with library.open("rb") as stream:
        needs = ELFFile(stream).get_section_by_name(".gnu.version_r")
        start = needs["sh_offset"]
        for file, wanted in needs.iter_versions():
            places, place = {}, start + file["vn_aux"]
            for version in wanted:
                places[version.name] = place
                place += version["vna_next"]
            start += file["vn_next"]
            if file.name not in RUNTIME:
                continue
            if not (older := [places[name] for name in places if name in known]):
                raise ValueError(f"{library.name} needs only newer versions of {file.name}: pin an older build")
            for place in (places[name] for name in places if name not in known):
                for field in (0, 8):  # vna_hash and vna_name
                    content[place + field : place + field + 4] = content[older[0] + field : older[0] + field + 4]
    library.write_bytes(content)


def link_backports(path: Path, functions: list[str], runtime: Path, scratch: Path) -> None:
    source = "".join(FORWARDER.format(index=index, name=name, prefix=PREFIX) for index, name in enumerate(functions))
    exports = scratch / "backports.map"
    exports.write_text(f"{{ global: {PREFIX}*; local: *; }};")
    options = ["-shared", "-fPIC", "-s", f"-Wl,--no-undefined,-soname,{path.name},--version-script={exports}"]
    # The old runtime comes first, so that the archives add only what it lacks.
    libraries = [*(str(runtime / name) for name in RUNTIME), "-static-libstdc++", "-lgcc"]
    call(os.environ.get("CXX", "c++"), *options, "-xc", "-", "-xnone", *libraries, "-o", path, stdin=source)
    call("patchelf", "--remove-rpath", path)


def adapt(folder: Path, runtime: Path, scratch: Path) -> None:
    """Rewrites the libraries in `folder` that need more than those in `runtime` have."""
    known = {version for name in RUNTIME for version in versions_in(runtime / name)}
    lacking = {library: names for library in folder.iterdir() if (names := newer_functions(library, known))}
    if not lacking:
        return
    link_backports(folder / BACKPORTS, sorted({name for names in lacking.values() for name in names}), runtime, scratch)
    renames = scratch / "renames"
    for library, names in lacking.items():
        renames.write_text("".join(f"{name} {PREFIX}{name}\n" for name in names))
        call("patchelf", *(word for name in names for word in ("--clear-symbol-version", name)), library)
        call("patchelf", "--rename-dynamic-symbols", renames, library)
        call("patchelf", "--add-needed", BACKPORTS, library)
        call("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", library)
        forget_newer_versions(library, known)
