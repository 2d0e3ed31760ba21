/* VPIC-IO: the output of a particle-in-cell plasma simulation. At each step every rank writes its particles' eight
   properties, 32 bytes a particle, into its part of eight shared datasets. The time is that within HDF5's calls. */
#include <stdio.h>
#include <stdlib.h>

#include "particles.h"

static void write_step(hid_t file, hid_t transfer, int step, hsize_t first, hsize_t count, hsize_t total,
                       void* const values[PROPERTY_COUNT]) {
  char name[32];
  snprintf(name, sizeof name, "Timestep_%d", step);
  const hid_t group = CHECK(H5Gcreate2(file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  const hid_t memory_space = CHECK(H5Screate_simple(1, &count, NULL));
  const hid_t file_space = CHECK(H5Screate_simple(1, &total, NULL));
  CHECK(H5Sselect_hyperslab(file_space, H5S_SELECT_SET, &first, NULL, &count, NULL));
  for (int property = 0; property < PROPERTY_COUNT; ++property) {
    const hid_t type = property_type(property);
    const hid_t dataset =
        CHECK(H5Dcreate2(group, property_names[property], type, file_space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    CHECK(H5Dwrite(dataset, type, memory_space, file_space, transfer, values[property]));
    CHECK(H5Dclose(dataset));
  }
  CHECK(H5Sclose(file_space));
  CHECK(H5Sclose(memory_space));
  CHECK(H5Gclose(group));
}

int main(int argc, char** argv) {
  const struct options options =
      start(argc, argv, "vpic_io FILE [--particles PER_RANK] [--steps N] [--compute SECONDS] [--independent]");
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const uint64_t count = options.particles;
  void* values[PROPERTY_COUNT];
  for (int property = 0; property < PROPERTY_COUNT; ++property) values[property] = allocate(count * PROPERTY_SIZE);
  const hid_t access = mpi_file_access();
  const hid_t transfer = mpi_transfer(&options);

  double seconds = -MPI_Wtime();
  const hid_t file = CHECK(H5Fcreate(options.file, H5F_ACC_TRUNC, H5P_DEFAULT, access));
  for (int step = 0; step < options.steps; ++step) {
    seconds += MPI_Wtime();
    for (int property = 0; property < PROPERTY_COUNT; ++property) {
      make_property(property, step, rank * count, count, values[property]);
    }
    compute(&options);
    seconds -= MPI_Wtime();
    write_step(file, transfer, step, rank * count, count, ranks * count, values);
  }
  CHECK(H5Fclose(file));
  seconds += MPI_Wtime();

  report("VPIC-IO wrote", count * ranks * options.steps * PROPERTY_COUNT * PROPERTY_SIZE, seconds);
  CHECK(H5Pclose(transfer));
  CHECK(H5Pclose(access));
  for (int property = 0; property < PROPERTY_COUNT; ++property) free(values[property]);
  MPI_Finalize();
  return 0;
}
