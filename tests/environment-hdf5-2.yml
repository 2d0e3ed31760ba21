# A second HDF5, for the tests that the same plugins serve 2.x. `./run test` installs it beside the main environment.
name: hcompress-hdf5-2
channels:
  - conda-forge
dependencies:
  - hdf5=2.2.0=mpi_openmpi*
  - openmpi
  - libnetcdf=*=mpi_openmpi*
  - python=3.12
  - h5py=3.16
  - pytest
