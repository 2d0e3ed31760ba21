/* BD-CATS-IO: the input of a clustering analysis. The ranks, of any number, share out the particles that VPIC-IO wrote,
   read every step and check every value. The time is that within HDF5's calls. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "particles.h"

static hid_t open_property(hid_t file, int step, const struct property* property) {
  char path[sizeof property->name + 32];
  snprintf(path, sizeof path, "Timestep_%d/%s", step, property->name);
  return CHECK(H5Dopen2(file, path, H5P_DEFAULT));
}

/* This rank's rows of each property. They are the same at every step. */
static struct rows* share_out(const struct options* options, hid_t file, struct properties all) {
  struct rows* shares = allocate(all.count * sizeof *shares);
  for (int i = 0; i < all.count; ++i) {
    const hid_t dataset = open_property(file, 0, &all.each[i]);
    const hid_t space = CHECK(H5Dget_space(dataset));
    hsize_t shape[H5S_MAX_RANK] = {0};
    CHECK(H5Sget_simple_extent_dims(space, shape, NULL));
    shares[i].first = shape[0] * options->rank / options->ranks;
    shares[i].count = shape[0] * (options->rank + 1) / options->ranks - shares[i].first;
    CHECK(H5Sclose(space));
    CHECK(H5Dclose(dataset));
  }
  return shares;
}

static void read_step(const struct options* options, hid_t file, struct properties all, const struct rows* shares,
                      int step, char* values) {
  const hid_t transfer = mpi_transfer(options);
  for (int i = 0; i < all.count; ++i) {
    const struct property* property = &all.each[i];
    const hid_t dataset = open_property(file, step, property);
    const hid_t file_space = CHECK(H5Dget_space(dataset));
    const hid_t memory_space = make_space(property, shares[i].count);
    select_rows(file_space, shares[i]);
    CHECK(H5Dread(dataset, property->type, memory_space, file_space, transfer, values));
    values += shares[i].count * property->row_bytes;
    CHECK(H5Sclose(memory_space));
    CHECK(H5Sclose(file_space));
    CHECK(H5Dclose(dataset));
  }
  CHECK(H5Pclose(transfer));
}

static bool is_step_right(struct properties all, const struct rows* shares, int step, const char* values) {
  bool is_right = true;
  for (int i = 0; i < all.count; ++i) {
    const struct property* property = &all.each[i];
    const uint64_t bytes = shares[i].count * property->row_bytes;
    char* expected = allocate(bytes);
    make_values(property, step, shares[i], expected);
    if (memcmp(values, expected, bytes) != 0) {
      uint64_t at = 0;
      while (values[at] == expected[at]) ++at;
      fprintf(stderr, "Timestep_%d/%s is wrong at %s %" PRIu64 "\n", step, property->name,
              property->payload == NULL ? "particle" : "row", shares[i].first + at / property->row_bytes);
      is_right = false;
    }
    free(expected);
    values += bytes;
  }
  return is_right;
}

int main(int argc, char** argv) {
  const struct options options =
      start(argc, argv, "bdcats_io FILE [--payload FILE] [--compute SECONDS] [--independent] [--in-memory] [--json]");
  const struct properties all = make_properties(&options);
  const hid_t access = mpi_file_access();

  struct stopwatch watch = {0};
  start_timing(&watch);
  const hid_t file = CHECK(H5Fopen(options.file, H5F_ACC_RDONLY, access));
  H5G_info_t root;
  CHECK(H5Gget_info(file, &root));
  struct rows* shares = share_out(&options, file, all);
  stop_timing(&watch);

  const int steps = (int)root.nlinks;
  const int held = options.in_memory ? steps : 1;
  uint64_t step_bytes = 0;
  for (int i = 0; i < all.count; ++i) step_bytes += shares[i].count * all.each[i].row_bytes;
  char* values = allocate(held * step_bytes);
  int wrong_steps = 0;
  for (int step = 0; step < steps; ++step) {
    if (step >= held) wrong_steps += !is_step_right(all, shares, step - 1, values);
    if (step > 0) compute(&options);
    start_timing(&watch);
    read_step(&options, file, all, shares, step, values + step % held * step_bytes);
    if (step == steps - 1) CHECK(H5Fclose(file));
    stop_timing(&watch);
  }
  for (int step = steps - held; step < steps; ++step) {
    wrong_steps += !is_step_right(all, shares, step, values + step % held * step_bytes);
  }

  MPI_Allreduce(MPI_IN_PLACE, &wrong_steps, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &step_bytes, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  const bool is_right = wrong_steps == 0 && step_bytes > 0;
  report(&options, is_right ? "BD-CATS-IO read and checked" : "BD-CATS-IO FOUND WRONG OR NO VALUES among",
         step_bytes * steps, &watch);
  CHECK(H5Pclose(access));
  free(values);
  free(shares);
  free_properties(all);
  MPI_Finalize();
  return is_right ? 0 : 1;
}
