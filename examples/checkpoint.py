"""An ordinary h5py program: it writes checkpoints of a diffusing field, then reads them back.

./run exec python examples/checkpoint.py plain.h5
./run exec env HDF5_VOL_CONNECTOR=hcompress python examples/checkpoint.py compressed.h5
"""

import os
import sys

import h5py
import numpy as np

path = sys.argv[1] if len(sys.argv) > 1 else "checkpoint.h5"
field = np.zeros((1024, 1024), np.float32)
field[::16, ::16] = np.random.default_rng(0).random((64, 64))
written = []

with h5py.File(path, "w") as file:
    for step in range(8):
        for _ in range(10):
            field = (field + sum(np.roll(field, shift, axis) for shift in (-1, 1) for axis in (0, 1))) / 5
        file[f"step {step}"] = field
        written.append(field)

with h5py.File(path) as file:
    if not all(np.array_equal(file[f"step {step}"], values) for step, values in enumerate(written)):
        sys.exit("the values that were read differ from those written")

print(f"{sum(values.nbytes for values in written):,} bytes of data in a file of {os.path.getsize(path):,}")
