// A parallel netCDF program that writes a file, then restarts from it. It is built against the second HDF5, whose
// netCDF is parallel.
#include <netcdf.h>
#include <netcdf_par.h>

#include "cases.h"

int main(int argc, char** argv) {
  using namespace support;
  constexpr size_t kShare = 50001;
  int rank = 0, ranks = 0, file = 0, fixed = 0, record = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const size_t first = rank * kShare;
  const auto write_step = [&](size_t step) {
    const size_t start[] = {step, first}, count[] = {1, kShare};
    const Values values = ramp(kShare, first + step);
    OK(nc_var_par_access(file, fixed, NC_INDEPENDENT));
    OK(nc_put_vara_int(file, fixed, &first, &kShare, values.data()));
    OK(nc_var_par_access(file, record, NC_COLLECTIVE));
    OK(nc_put_vara_int(file, record, start, count, values.data()));
  };

  int dims[2] = {};
  OK(nc_create_par("restart.nc", NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
  OK(nc_def_dim(file, "time", NC_UNLIMITED, &dims[0]));
  OK(nc_def_dim(file, "cell", ranks * kShare, &dims[1]));
  OK(nc_def_var(file, "fixed", NC_INT, 1, &dims[1], &fixed));
  OK(nc_def_var(file, "record", NC_INT, 2, dims, &record));
  OK(nc_enddef(file));
  write_step(0);
  OK(nc_close(file));

  OK(nc_open_par("restart.nc", NC_WRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
  Values values(ranks * kShare);
  OK(nc_var_par_access(file, fixed, NC_INDEPENDENT));
  OK(nc_get_var_int(file, fixed, values.data()));
  REQUIRE(values == ramp(ranks * kShare));
  MPI_Barrier(MPI_COMM_WORLD);
  write_step(1);
  OK(nc_close(file));
  MPI_Finalize();
  return 0;
}
