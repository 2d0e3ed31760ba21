"""Makes the filter work with h5py, netCDF4, xarray and every other HDF5 library of the process."""
