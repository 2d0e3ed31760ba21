from pathlib import Path
from typing import Any

from spack.package import depends_on, extends, license, run_after, variant, version, working_dir
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.python import PythonPipBuilder


class Hcompress(CMakePackage):
    """An HDF5 filter that picks its own codec, and a VOL connector that stages writes over storage tiers."""

    # The checkout that this file is in.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")

    version("main", branch="main")

    variant("python", default=True, description="Install the Python package and the hcompress command")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")

    # Only its headers are used. One build serves whichever HDF5 and MPI a program has.
    depends_on("hdf5@1.14:", type="build")
    depends_on("eigen", type="build")
    depends_on("nlohmann-json@3:", type="build")

    depends_on("brotli")
    depends_on("bzip2")
    depends_on("c-blosc@1")
    depends_on("highway@1.3:")
    depends_on("hiredis@1:")
    depends_on("isa-l")
    depends_on("libdeflate@1.15:")
    depends_on("lz4")
    depends_on("snappy")
    depends_on("xxhash@0.8:")
    depends_on("xz")
    depends_on("yaml-cpp")
    depends_on("zlib-api")
    depends_on("zstd")

    # A parallel HDF5's headers include MPI's.
    depends_on("mpi", type="build", when="^hdf5+mpi")

    extends("python", when="+python")
    depends_on("python@3.10:", type=("build", "run"), when="+python")
    depends_on("py-pip@22.1:", type="build", when="+python")
    depends_on("py-scikit-build-core@0.11:", type="build", when="+python")
    depends_on("py-h5py@3.8:", type="run", when="+python")
    depends_on("py-numpy", type="run", when="+python")
    depends_on("py-rich", type="run", when="+python")

    def cmake_args(self) -> list[str]:
        # Not lib64: the Python package looks for the library in the lib that it is in itself.
        return [self.define("CMAKE_INSTALL_LIBDIR", "lib")]

    @run_after("install", when="+python")
    def install_python_package(self) -> None:
        options = [*PythonPipBuilder.std_args(self), f"--prefix={self.prefix}", "--config-settings=wheel.cmake=false"]
        with working_dir(self.stage.source_path):
            self.spec["python"].command("-m", "pip", *options, ".")

    def setup_run_environment(self, env: Any) -> None:
        env.prepend_path("HDF5_PLUGIN_PATH", self.prefix.lib.hcompress.plugins)
