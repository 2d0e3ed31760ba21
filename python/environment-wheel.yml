# The oldest C++ runtime that the wheel must run on, to link against. `./run wheel` installs it beside the main one.
name: hcompress-wheel
channels:
  - conda-forge
dependencies:
  - libstdcxx-ng=11
