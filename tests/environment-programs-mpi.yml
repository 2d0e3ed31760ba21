# The solver of tests/programs, which needs a parallel HDF5. `./run test` installs it.
name: hcompress-programs-mpi
channels:
  - conda-forge
dependencies:
  - petsc=3.26=real*
  - hdf5=2.2.0=mpi_openmpi*
  - openmpi=5
