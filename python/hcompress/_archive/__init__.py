"""Work on files that already exist: repacking, checking and advising. Only the calling thread ever calls HDF5."""
