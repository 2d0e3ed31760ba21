# The programs of tests/programs and docs/tools.md, on the serial HDF5 that their users get. `./run test` installs them.
name: hcompress-programs
channels:
  - conda-forge
dependencies:
  - hdf5=1.14.6=nompi*
  - libnetcdf=4.9.3
  - nco=5.3.6
  - cdo=2.5.0
  - python=3.12
  - netcdf4=1.7.4
  - pandas=3.0
  - pytables=3.11
  - xarray=2026.9
  - dask-core=2026.8
  - distributed=2026.8
  - netcdf-fortran=4.6.2
  - gfortran=15  # shares its packages with the C++ compiler of environment.yml
  # What `import hcompress` needs in the recipes
  - h5py=3.16
  - rich
