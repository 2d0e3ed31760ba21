"""How to build for each platform, and how to run the result."""

import os
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from platform_tools import (
    CHECKOUT,
    TOOLS,
    WORK,
    call,
    conda_environment,
    debian_source,
    foreign_debian_package,
    install_debian_packages,
    made_once,
    portable_headers,
)

HERE = Path(__file__).resolve().parent
CODEC_SOURCES = ("lz4", "libzstd", "xz-utils", "bzip2", "zlib", "brotli", "snappy", "c-blosc")
ALL_CODECS = "lz4;zstd;lzma;bzip2;zlib;brotli;snappy;blosc"
DEFAULT_CODECS = None  # whichever the project has
# The environment's own flags are for its own compiler.
NATIVE_SETTINGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH")


class Native:
    """The build that `./run` made."""

    name = "x86-64"
    suffix = ""
    emulator = ()
    path_separator = ":"

    @cached_property
    def build(self):
        return Path(os.environ.get("HCOMPRESS_LIBRARY", CHECKOUT / "build/lib/libhcompress.so")).parents[1]

    def environment(self):
        return {key: value for key, value in os.environ.items() if key != "HDF5_VOL_CONNECTOR"}

    def path(self, path):
        """As the platform's programs write it."""
        return str(path)

    def run(self, program, *arguments, cwd, plugins=()):
        """`plugins` are folders in the build's lib, or absolute ones."""
        environment = self.environment() | {"HCOMPRESS_THREADS": "3"}
        folders = [self.path(self.build / "lib" / folder) for folder in plugins]
        environment["HDF5_PLUGIN_PATH"] = self.path_separator.join(folders)
        executable = self.build / "bin" / (program + self.suffix)
        return call(*self.emulator, executable, *arguments, cwd=cwd, env=environment, timeout=1800)


class Cross(Native):
    """The decoder's own CMake project, or with `has_filter` the main one without tiers and connector."""

    has_filter = False
    has_hdf5 = True
    system = "Linux"
    triple = ""
    packages = ()

    def toolchain(self):
        install_debian_packages(*self.packages)
        return {
            "CMAKE_SYSTEM_NAME": self.system,
            "CMAKE_SYSTEM_PROCESSOR": self.triple.split("-")[0],
            "CMAKE_C_COMPILER": self.triple.format("gcc"),
            "CMAKE_CXX_COMPILER": self.triple.format("g++"),
        }

    def environment(self):
        environment = {key: value for key, value in super().environment().items() if key not in NATIVE_SETTINGS}
        # With relative paths, every checkout finds the others' objects.
        return environment | {
            "CCACHE_DIR": str(TOOLS / "ccache"),
            "CCACHE_BASEDIR": str(CHECKOUT),
            "CCACHE_DEPEND": "1",
        }

    def hdf5(self):
        raise NotImplementedError

    def cmake(self, source, build, **settings):
        defaults = {"CMAKE_BUILD_TYPE": "Release", "CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF"}
        for language in ("C", "CXX"):
            defaults[f"CMAKE_{language}_COMPILER_LAUNCHER"] = "ccache"
        settings = defaults | self.toolchain() | settings
        definitions = [f"-U{key}" if value is None else f"-D{key}={value}" for key, value in settings.items()]
        call("cmake", "-G", "Ninja", "-S", source, "-B", build, *definitions, env=self.environment())
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0)))
        call("cmake", "--build", build, "--parallel", jobs, "--", "-k", 5, env=self.environment())

    def installed(self, name, source, **settings):
        def install(prefix):
            # Only our own code gets a user's -O3, under which a compiler fuses and reorders all that it may.
            quick = {f"CMAKE_{language}_FLAGS_RELEASE": "-O1 -DNDEBUG" for language in ("C", "CXX")}
            self.cmake(source, prefix / "build", CMAKE_INSTALL_PREFIX=prefix, **(quick | settings))
            call("cmake", "--install", prefix / "build")

        return made_once(f"{self.name}/{name}", install)

    def codec_libraries(self):
        sources = [debian_source(name) for name in CODEC_SOURCES]
        return self.installed("codecs", HERE / "libraries", SOURCES=sources[0].parent)

    def build_with(self, codecs):
        """Only one file depends on the list of codecs, so all lists share a folder."""
        prefixes = [self.codec_libraries(), portable_headers(), *([self.hdf5()] if self.has_hdf5 else [])]
        self.cmake(
            HERE,
            WORK / self.name,
            CMAKE_PREFIX_PATH=";".join(map(str, prefixes)),
            CMAKE_FIND_ROOT_PATH="/",
            HCOMPRESS_FILTER_ONLY=self.has_filter,
            HCOMPRESS_DECODER_PLUGIN=self.has_hdf5,
            HCOMPRESS_CODECS=codecs,
        )
        return WORK / self.name

    @cached_property
    def build(self):
        return self.build_with(ALL_CODECS)

    @contextmanager
    def only_with(self, codecs):
        self.build = self.build_with(codecs)
        try:
            yield
        finally:
            del self.build


class Aarch64(Cross):
    name = "aarch64"
    has_filter = True
    triple = "aarch64-linux-gnu-{}"
    packages = ("g++-aarch64-linux-gnu", "qemu-user")
    emulator = ("qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu")

    def hdf5(self):
        return conda_environment("aarch64/hdf5", "linux-aarch64", "hdf5=1.14.6=nompi*")


class S390x(Cross):
    name = "s390x"
    triple = "s390x-linux-gnu-{}"
    packages = ("g++-s390x-linux-gnu", "qemu-user")

    @property
    def emulator(self):
        libraries = ":".join(str(self.hdf5() / folder / "s390x-linux-gnu") for folder in ("lib", "../lib"))
        return "qemu-s390x", "-L", "/usr/s390x-linux-gnu", "-E", f"LD_LIBRARY_PATH={libraries}"

    def hdf5(self):
        return foreign_debian_package("libhdf5-dev", "s390x") / "usr"


class Windows(Cross):
    name = "windows"
    has_filter = True
    system = "Windows"
    triple = "x86_64-w64-mingw32-{}-posix"
    packages = ("g++-mingw-w64-x86-64-posix", "wine", "wine64")
    suffix = ".exe"
    emulator = ("wine",)
    path_separator = ";"

    def path(self, path):
        return "Z:" + str(path).replace("/", "\\")

    def environment(self):
        return super().environment() | {
            "WINEPREFIX": str(TOOLS / "windows/wine"),
            "WINEPATH": self.path(TOOLS / "windows/hdf5/bin"),
            "WINEDEBUG": "-all",
            # Or Wine would offer to download Mono and Gecko, write menu entries, and wait in its debugger.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        }

    def hdf5(self):
        left_out = ("TOOLS", "UTILS", "EXAMPLES", "HL_LIB")
        return self.installed(
            "hdf5",
            debian_source("hdf5"),
            CMAKE_C_FLAGS_RELEASE="-O0 -DNDEBUG",
            CMAKE_CROSSCOMPILING_EMULATOR="wine",
            CMAKE_SHARED_LINKER_FLAGS="-static",
            BUILD_STATIC_LIBS="OFF",
            BUILD_TESTING="OFF",
            HDF5_DISABLE_COMPILER_WARNINGS="ON",
            HDF5_ENABLE_ALL_WARNINGS="OFF",
            HDF5_ENABLE_SZIP_SUPPORT="OFF",
            HDF5_ENABLE_Z_LIB_SUPPORT="OFF",
            HDF5_MSVC_NAMING_CONVENTION="ON",
            HDF5_NO_PACKAGES="ON",
            **{f"HDF5_BUILD_{part}": "OFF" for part in left_out},
        )


class WebAssembly(Cross):
    name = "wasm"
    suffix = ".js"
    has_hdf5 = False

    @cached_property
    def emscripten(self):
        return conda_environment("emscripten", "linux-64", "emscripten=4")

    @property
    def emulator(self):
        return (self.emscripten / "bin/node",)

    def toolchain(self):
        return {
            "CMAKE_TOOLCHAIN_FILE": next(self.emscripten.glob("lib/*/cmake/Modules/Platform/Emscripten.cmake")),
            # conda-forge pairs it with a Binaryen that is too old for the pass which optimises after linking.
            "CMAKE_EXE_LINKER_FLAGS": "-O1",
        }
