# The oldest C++ runtime that the libraries must load beside, to link against. `./run` installs it beside the main one.
name: hcompress-wheel
channels:
  - conda-forge
dependencies:
  - libstdcxx-ng=11
