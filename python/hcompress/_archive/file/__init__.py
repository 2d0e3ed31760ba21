"""An HDF5 file as it is stored: its objects, datasets, elements and chunks."""
