# Everything that building, testing and benchmarking need. `./run` installs it.
name: hcompress
channels:
  - conda-forge
dependencies:
  # Build
  - c-compiler
  - cxx-compiler
  - sysroot_linux-64=2.28  # the oldest glibc that the wheel serves
  - cmake
  - ninja
  - pkg-config
  - ccache
  # The wheel
  - scikit-build-core
  - auditwheel
  - patchelf
  - wheel
  - conda-package-streaming
  - requests  # which that needs
  # Libraries
  - hdf5=1.14.6=mpi_openmpi*
  - openmpi
  - zlib
  - isa-l
  - libdeflate
  - libhiredis
  - lz4-c
  - zstd
  - brotli
  - bzip2
  - liblzma-devel
  - snappy
  - blosc
  - eigen
  - yaml-cpp
  - libhwy
  - xxhash
  - nlohmann_json
  # Python
  - python=3.12
  - numpy
  - h5py=3.16=mpi_openmpi*
  - mpi4py
  - rich
  - matplotlib-base
  - pip
  # Tests and benchmarks
  - catch2
  - pytest
  - redis-server
  - netcdf4
  - xarray
  - h5netcdf
  - zarr
  - numcodecs
  - hdf5plugin
  - iris-sample-data
  # Linters
  - clang-format=22
  - clang-tools=22
  - clang-22  # its headers, which clang-tidy needs
  - ruff
  - mypy
