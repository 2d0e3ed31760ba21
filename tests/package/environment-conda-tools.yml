# What builds and installs the conda recipe. `./run test packages` installs it.
name: hcompress-conda-tools
channels:
  - conda-forge
dependencies:
  - rattler-build
