/* VPIC-IO: the output of a particle-in-cell plasma simulation. At each step every rank writes its particles' eight
   properties, 32 bytes a particle, into its part of eight shared datasets. The time is that within HDF5's calls. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "particles.h"

enum { CHUNK_BYTES = 1 << 20 };

static struct rows own_rows(const struct options* options, const struct property* property) {
  return (struct rows){options->rank * property->shape[0], property->shape[0]};
}

static uint64_t own_bytes(const struct property* property) { return property->shape[0] * property->row_bytes; }

static void make_step(const struct options* options, struct properties all, int step, char* values) {
  for (const struct property* property = all.each; property < all.each + all.count; ++property) {
    make_values(property, step, own_rows(options, property), values);
    values += own_bytes(property);
  }
}

/* Filters need chunks: a rank's slowest axes are cut into equal parts until one is small enough. */
static hid_t creation_properties(const struct options* options, const struct property* property) {
  const hid_t creation = CHECK(H5Pcreate(H5P_DATASET_CREATE));
  if (options->filter_count == 0) return creation;
  hsize_t chunk[H5S_MAX_RANK];
  uint64_t bytes = own_bytes(property);
  for (int axis = 0; axis < property->axes; ++axis) {
    const hsize_t length = property->shape[axis];
    const hsize_t parts = (bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
    chunk[axis] = (length + parts - 1) / parts;
    bytes = bytes / length * chunk[axis];
  }
  CHECK(H5Pset_chunk(creation, property->axes, chunk));
  for (const struct filter* filter = options->filters; filter < options->filters + options->filter_count; ++filter) {
    check(H5Zfilter_avail(filter->id) > 0 ? 0 : -1, "finding the filter in HDF5_PLUGIN_PATH");
    /* Optional, since some filters decline a chunk that would grow. */
    CHECK(H5Pset_filter(creation, filter->id, H5Z_FLAG_OPTIONAL, filter->count, filter->values));
  }
  return creation;
}

static void write_step(const struct options* options, hid_t file, struct properties all, int step, const char* values) {
  char name[32];
  snprintf(name, sizeof name, "Timestep_%d", step);
  const hid_t group = CHECK(H5Gcreate2(file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  const hid_t transfer = mpi_transfer(options);
  for (const struct property* property = all.each; property < all.each + all.count; ++property) {
    const struct rows rows = own_rows(options, property);
    const hid_t memory_space = make_space(property, rows.count);
    const hid_t file_space = make_space(property, rows.count * options->ranks);
    const hid_t creation = creation_properties(options, property);
    const hid_t dataset =
        CHECK(H5Dcreate2(group, property->name, property->type, file_space, H5P_DEFAULT, creation, H5P_DEFAULT));
    select_rows(file_space, rows);
    CHECK(H5Dwrite(dataset, property->type, memory_space, file_space, transfer, values));
    values += own_bytes(property);
    CHECK(H5Dclose(dataset));
    CHECK(H5Pclose(creation));
    CHECK(H5Sclose(file_space));
    CHECK(H5Sclose(memory_space));
  }
  CHECK(H5Pclose(transfer));
  CHECK(H5Gclose(group));
}

/* H5Fclose leaves the data in the operating system's cache. */
static void sync_file(const char* path) {
  const int descriptor = (int)CHECK(open(path, O_RDONLY));
  CHECK(fsync(descriptor));
  CHECK(close(descriptor));
}

int main(int argc, char** argv) {
  const struct options options =
      start(argc, argv,
            "vpic_io FILE [--particles PER_RANK | --payload FILE] [--steps N] [--compute SECONDS] [--independent]\n"
            "       [--filter ID[,VALUE]...]... [--in-memory] [--sync] [--json]");
  const struct properties all = make_properties(&options);
  uint64_t step_bytes = 0;
  for (int i = 0; i < all.count; ++i) step_bytes += own_bytes(&all.each[i]);
  const int held = options.in_memory ? options.steps : 1;
  char* values = allocate(held * step_bytes);
  for (int step = 0; step < held; ++step) make_step(&options, all, step, values + step * step_bytes);
  const hid_t access = mpi_file_access();

  struct stopwatch watch = {0};
  start_timing(&watch);
  const hid_t file = CHECK(H5Fcreate(options.file, H5F_ACC_TRUNC, H5P_DEFAULT, access));
  for (int step = 0; step < options.steps; ++step) {
    stop_timing(&watch);
    if (step >= held) make_step(&options, all, step, values);
    if (step > 0) compute(&options);
    start_timing(&watch);
    write_step(&options, file, all, step, values + step % held * step_bytes);
  }
  CHECK(H5Fclose(file));
  if (options.sync) sync_file(options.file);
  stop_timing(&watch);

  report(&options, "VPIC-IO wrote", step_bytes * options.ranks * options.steps, &watch);
  CHECK(H5Pclose(access));
  free(values);
  free_properties(all);
  MPI_Finalize();
  return 0;
}
