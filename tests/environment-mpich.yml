# The other family of MPI, for the tests that the same plugins serve it. `./run test` installs it.
name: hcompress-mpich
channels:
  - conda-forge
dependencies:
  - hdf5=1.14.6=mpi_mpich*
  - mpich
