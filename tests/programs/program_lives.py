"""The life of each program's file, as lines of shell. Each line is a process, or an MPI job, of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Life:
    file: str
    dataset: str  # one in that file which must be compressed from the first line to the last
    write: str
    later: tuple[str, ...]  # the same program appends, overwrites and reads
    elsewhere: tuple[str, ...]  # other tools read, never with the connector
    environment: str = "HCOMPRESS_PROGRAMS"
    source: str | None = None
    libraries: tuple[str, ...] = ()
    writes_independently: bool = False  # under MPI, which HDF5 itself refuses for a dataset with any filter


def stages(program, *names):
    return tuple(f"{program} {name}" for name in names)


def h5dump(file, dataset):
    return f"h5dump -d {dataset} -b NATIVE -o dumped.bin {file}"


def ncks(file, variable):
    return f"ncks -O -h -C -v {variable} -b extracted.bin {file} extracted.nc"


def pandas_table(rows, gauges, *later):
    program = f"python $SOURCES/station_table.py {rows} {gauges}"
    return Life(
        "stations.h5",
        "/readings/table",
        write=f"{program} write",
        later=stages(program, *later),
        elsewhere=(h5dump("stations.h5", "/readings/table"),),
    )


def petsc_solver(collective):
    options = "-viewer_hdf5_collective" if collective else ""

    def solve(ranks, stage):
        return f"mpirun -n {ranks} reaction_diffusion -stage {stage} {options}"

    return Life(
        "checkpoint.h5",
        "/state",
        write=solve(2, "start"),
        later=(solve(2, "restart"), solve(3, "restart"), solve(2, "redo"), solve(1, "restart")),
        elsewhere=(h5dump("checkpoint.h5", "/state"),),
        environment="HCOMPRESS_PROGRAMS_MPI",
        source="reaction_diffusion.c",
        libraries=("petsc", "mpi", "m"),
        writes_independently=not collective,
    )


# -h and --no_history keep the time of day out of the files.
LIVES = {
    "nco": Life(
        "run.nc",
        "/tas",
        write="ncks -h -4 $INPUTS/early.nc run.nc",
        later=(
            "ncrcat -h --rec_apn $INPUTS/late.nc run.nc",
            "ncap2 -h -A -v -s 'tas(3:14,10:50,:)=250.5f' run.nc run.nc",
            "ncks -h -A -C -v snow -d time,0,11 $INPUTS/late.nc run.nc",
            "ncatted -h -a units,tas,o,c,K run.nc",
            "ncks -h run.nc copy.nc",
            "ncks -h -d time,2,20,3 -d lat,5,60 run.nc part.nc",
            "ncrcat -h run.nc copy.nc joined.nc",
            "ncap2 -h -s 'celsius=tas-273.0f' run.nc derived.nc",
            "ncra -h run.nc mean.nc",
            "ncra -h -O -y max joined.nc mean.nc",
        ),
        elsewhere=("cdo -s infon joined.nc", "ncdump -v tas mean.nc"),
    ),
    "cdo": Life(
        "run.nc",
        "/tas",
        write="cdo -s --no_history -f nc4 copy $INPUTS/early.nc run.nc",
        later=(
            "cdo -s --no_history cat $INPUTS/late.nc run.nc",
            "cdo -s --no_history copy run.nc copy.nc",
            "cdo -s --no_history timmean run.nc mean.nc",
            "cdo -s --no_history -O mulc,2 -seltimestep,5/20 run.nc copy.nc",
            "cdo -s --no_history cat run.nc copy.nc",
            "cdo -s infon copy.nc",
        ),
        elsewhere=(ncks("copy.nc", "tas"), "ncdump -v tas mean.nc"),
    ),
    "netcdf4": Life(
        "ocean.nc",
        "/temperature",
        write="python $SOURCES/ocean_records.py write",
        later=stages("python $SOURCES/ocean_records.py", "append", "overwrite", "read"),
        elsewhere=(ncks("ocean.nc", "temperature"), "nccopy ocean.nc copy.nc"),
    ),
    "pandas": pandas_table(40_000, 8, "query", "append", "overwrite", "query"),
    # Only a long table fills the sorted arrays of its index.
    "pandas_long": pandas_table(300_000, 1, "append", "query"),
    "xarray_dask": Life(
        "analysis.nc",
        "/tas",
        write="python $SOURCES/lazy_analysis.py write",
        later=stages("python $SOURCES/lazy_analysis.py", "append", "overwrite", "cluster"),
        elsewhere=("cdo -s infon analysis.nc", ncks("anomaly.nc", "tas")),
    ),
    "fortran_netcdf": Life(
        "waves.nc",
        "/height",
        write="wave_records write",
        later=stages("wave_records", "append", "overwrite", "read"),
        elsewhere=(ncks("waves.nc", "height"),),
        source="wave_records.f90",
        libraries=("netcdff",),
    ),
    "fortran_hdf5": Life(
        "lattice.h5",
        "/history",
        write="lattice_history write",
        later=stages("lattice_history", "append", "overwrite", "read"),
        elsewhere=(h5dump("lattice.h5", "/history"),),
        source="lattice_history.f90",
        libraries=("hdf5_fortran", "hdf5"),
    ),
    "petsc": petsc_solver(collective=False),
    "petsc_collective": petsc_solver(collective=True),
}
