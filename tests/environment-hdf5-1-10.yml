# The oldest HDF5 that must read standard gzip files, with its tools. `./run test` installs it.
name: hcompress-hdf5-1-10
channels:
  - conda-forge
dependencies:
  - hdf5=1.10.6=nompi*
