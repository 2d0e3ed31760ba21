"""What the connector deflates, stock tools read with no plugin, back to HDF5 1.10."""

import json
import re
import sys

import h5py
import numpy as np
import pytest
from program_runner import PLAIN, run_hcompress

FIELD = "280 + numpy.sin(numpy.arange(388800) / 99).astype('f4').reshape(12, 90, 360)"
H5PY = f"import h5py, numpy; h5py.File('out.h5', 'w').create_dataset('tas', data={FIELD}, %s)"
NETCDF4 = (
    "import netCDF4, numpy; f = netCDF4.Dataset('out.h5', 'w');"
    "axes = list(map(f.createDimension, 'tyx', (12, 90, 360)));"
    f"f.createVariable('tas', 'f4', axes, zlib=True, fletcher32=True)[:] = {FIELD}; f.close()"
)
WRITERS = {
    "h5py": f'-- {sys.executable} -c "{H5PY % "compression=4, shuffle=True"}"',
    "h5py, format gzip": f'--format gzip -- {sys.executable} -c "{H5PY % ""}"',
    "netCDF4": f'-- {{bin}}/python -c "{NETCDF4}"',
    "cdo": "-- {bin}/cdo -s -f nc4 -z zip copy {inputs}/early.nc out.h5",
    "MPI": "--format gzip -- mpirun -n 2 vpic_io out.h5 --particles 100000",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_stock_tools_read_it(writer, installation, tmp_path):
    programs, old = installation("HCOMPRESS_PROGRAMS"), installation("HCOMPRESS_HDF5_1_10")
    command = WRITERS[writer].format(bin=programs.prefix / "bin", inputs=programs.inputs)
    run_hcompress(f"run --report report.jsonl {command}", tmp_path)
    reports = map(json.loads, (tmp_path / "report.jsonl").read_text().splitlines())
    gzipped = sum(use["candidates"].get("gzip", 0) for report in reports for use in report["tiers"])
    name = "Timestep_0/px" if writer == "MPI" else "tas"
    with h5py.File(tmp_path / "out.h5") as file:
        values = file[name][()]
        assert file[name].compression == "gzip" and gzipped >= values.nbytes and np.unique(values).size > 100
    for tools in (programs, old):
        (tmp_path / "dump").unlink(missing_ok=True)
        tools.run(f"h5dump -d {name} -b LE -o dump out.h5", tmp_path, PLAIN)
        assert (tmp_path / "dump").read_bytes() == values.tobytes()
    text = programs.run(f"ncdump -p 9 -v {'/' * ('/' in name)}{name} out.h5", tmp_path, PLAIN)[0]
    numbers = re.search(rf"data:\s+{name.split('/')[-1]} =([^;]*);", text)[1]
    assert np.array_equal(np.array(numbers.split(","), "f4"), values.ravel())
