# rattler-build build --recipe packaging/conda --channel conda-forge
context:
  version: "0.1.0"

recipe:
  name: hcompress
  version: ${{ version }}

source:
  path: ../..

outputs:
  - package:
      name: libhcompress
    build:
      skip: not linux
      script:
        - cmake $CMAKE_ARGS -S . -B build -G Ninja -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib
        - cmake --build build --parallel "$CPU_COUNT"
        - cmake --install build
        # Where conda-forge's HDF5 looks by itself.
        - mkdir -p "$PREFIX/lib/hdf5/plugin"
        - ln -sr "$PREFIX"/lib/hcompress/plugins/*.so "$PREFIX/lib/hdf5/plugin"
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - cmake >=3.22
        - ninja
        - pkg-config
      host:
        - blosc
        - brotli
        - bzip2
        - eigen
        - hdf5 1.14.* nompi*
        - isa-l
        - libdeflate
        - libhiredis
        - libhwy >=1.3
        - liblzma-devel
        - lz4-c
        - nlohmann_json
        - snappy
        - xxhash >=0.8
        - yaml-cpp
        - zlib
        - zstd
      ignore_run_exports:
        # Only its headers are used. One build serves whichever HDF5 and MPI the environment has.
        from_package: [hdf5]
    tests:
      - package_contents:
          include: [hcompress.h]
          files:
            - lib/libhcompress.so.0
            - lib/cmake/hcompress/hcompressConfig.cmake
            - lib/hcompress/plugins/libhcompress_connector.so
            - lib/hcompress/plugins/libhcompress_filter.so
      # HDF5's tools find the filter with no variable set.
      - requirements:
          run: [hdf5]
        script:
          - seq 100000 > values.txt
          - h5import values.txt -dims 100000 -path x -type TEXTIN -size 32 -outfile plain.h5
          - h5repack -f UD=51267,0,1,0 plain.h5 packed.h5
          - h5dump -H -p packed.h5 | grep "FILTER_ID 51267"
          - h5diff plain.h5 packed.h5

  - package:
      name: hcompress
    build:
      noarch: python
      script: python -m pip install --no-deps --no-build-isolation --config-settings=wheel.cmake=false .
      python:
        entry_points: [hcompress = hcompress.cli:main]
    requirements:
      host:
        - python >=3.10
        - pip
        - scikit-build-core >=0.11
      run:
        - libhcompress ==${{ version }}
        - python >=3.10
        - h5py >=3.8
        - numpy
        - rich
    tests:
      - python:
          imports: [hcompress]
      - script:
          - python -c "import h5py, numpy; h5py.File('plain.h5', 'w')['x'] = numpy.arange(1e6)"
          - hcompress repack plain.h5 packed.h5
          - h5dump -H -p packed.h5 | grep "FILTER_ID 51267"
          - h5diff plain.h5 packed.h5

about:
  summary: An HDF5 filter that picks its own codec, and a VOL connector that stages writes over storage tiers
  license: BSD-3-Clause
  license_file: LICENSE
