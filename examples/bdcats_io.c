/* BD-CATS-IO: the input of a clustering analysis. The ranks, of any number, share out the particles that VPIC-IO wrote,
   read every step and check every value. The time is that within HDF5's calls. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "particles.h"

struct totals {
  uint64_t bytes; /* of all the ranks */
  uint64_t wrong;
  double seconds;
};

static void read_property(hid_t file, hid_t transfer, int step, int property, struct totals* totals) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  char path[64];
  snprintf(path, sizeof path, "Timestep_%d/%s", step, property_names[property]);

  totals->seconds -= MPI_Wtime();
  const hid_t dataset = CHECK(H5Dopen2(file, path, H5P_DEFAULT));
  const hid_t file_space = CHECK(H5Dget_space(dataset));
  const hsize_t total = CHECK(H5Sget_simple_extent_npoints(file_space));
  const hsize_t first = total * rank / ranks;
  const hsize_t count = total * (rank + 1) / ranks - first;
  const hid_t memory_space = CHECK(H5Screate_simple(1, &count, NULL));
  char* values = allocate(count * PROPERTY_SIZE);
  CHECK(H5Sselect_hyperslab(file_space, H5S_SELECT_SET, &first, NULL, &count, NULL));
  CHECK(H5Dread(dataset, property_type(property), memory_space, file_space, transfer, values));
  CHECK(H5Sclose(memory_space));
  CHECK(H5Sclose(file_space));
  CHECK(H5Dclose(dataset));
  totals->seconds += MPI_Wtime();

  char* expected = allocate(count * PROPERTY_SIZE);
  make_property(property, step, first, count, expected);
  for (hsize_t i = 0; i < count; ++i) {
    if (memcmp(values + i * PROPERTY_SIZE, expected + i * PROPERTY_SIZE, PROPERTY_SIZE) == 0) continue;
    if (totals->wrong++ == 0) fprintf(stderr, "%s is wrong at particle %" PRIu64 "\n", path, (uint64_t)(first + i));
  }
  totals->bytes += total * PROPERTY_SIZE;
  free(expected);
  free(values);
  MPI_Barrier(MPI_COMM_WORLD); /* so that waiting for another rank's check is not counted as reading */
}

int main(int argc, char** argv) {
  const struct options options = start(argc, argv, "bdcats_io FILE [--compute SECONDS] [--independent]");
  const hid_t access = mpi_file_access();
  const hid_t transfer = mpi_transfer(&options);

  struct totals totals = {.seconds = -MPI_Wtime()};
  const hid_t file = CHECK(H5Fopen(options.file, H5F_ACC_RDONLY, access));
  H5G_info_t root;
  CHECK(H5Gget_info(file, &root));
  totals.seconds += MPI_Wtime();
  for (int step = 0; step < (int)root.nlinks; ++step) {
    for (int property = 0; property < PROPERTY_COUNT; ++property)
      read_property(file, transfer, step, property, &totals);
    compute(&options);
  }
  totals.seconds -= MPI_Wtime();
  CHECK(H5Fclose(file));
  totals.seconds += MPI_Wtime();

  MPI_Allreduce(MPI_IN_PLACE, &totals.wrong, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  const bool is_right = totals.wrong == 0 && totals.bytes > 0;
  report(is_right ? "BD-CATS-IO read and checked" : "BD-CATS-IO FOUND WRONG OR NO VALUES among", totals.bytes,
         totals.seconds);
  CHECK(H5Pclose(transfer));
  CHECK(H5Pclose(access));
  MPI_Finalize();
  return is_right ? 0 : 1;
}
