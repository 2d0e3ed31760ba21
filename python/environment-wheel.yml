# The oldest C++ runtime that the libraries must load beside, to link against. `./run` installs it beside the main one.
# manylinux_2_28 allows the symbols of GCC 7.
name: hcompress-wheel
channels:
  - conda-forge
dependencies:
  - libstdcxx-ng=7
  - libgcc-ng=7
