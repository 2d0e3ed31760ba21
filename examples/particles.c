#include "particles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROPERTY_COUNT = 8, PARTICLES_PER_CELL = 64, CELLS_PER_AXIS = 256, SHUFFLED_NEIGHBOURS = 256 };

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

static double uniform(uint64_t bits) { return (double)(uint32_t)bits / 4294967296.0; }

/* Close to a Maxwell distribution, without the library functions whose last bit differs between machines. */
static double thermal(uint64_t bits) {
  const uint64_t more = mix(bits);
  return (uniform(bits) + uniform(bits >> 32) + uniform(more) + uniform(more >> 32) - 2) * 0.125;
}

/* As after a simulation's sort: the cells come in order, the particles lie anywhere within theirs, and neighbours have
   changed places since the last step. id1 names the particle and id2 its cell. */
static void make_property(int property, int step, uint64_t first, uint64_t count, void* values) {
  const uint64_t seed = mix((uint64_t)step * PROPERTY_COUNT + property + 1);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t particle = first + i;
    const uint64_t bits = mix(seed + particle * 0x9e3779b97f4a7c15U);
    const uint64_t cell = particle / PARTICLES_PER_CELL + (uint64_t)step;
    if (property < 3) {
      const uint64_t along[3] = {cell % CELLS_PER_AXIS, cell / CELLS_PER_AXIS % CELLS_PER_AXIS,
                                 cell / CELLS_PER_AXIS / CELLS_PER_AXIS};
      ((float*)values)[i] = (float)((double)along[property] + uniform(bits));
    } else if (property < 6) {
      ((float*)values)[i] = (float)thermal(bits);
    } else if (property == 6) {
      const uint64_t block = particle / SHUFFLED_NEIGHBOURS;
      const uint64_t shuffle = mix(seed + block);
      const uint64_t place = (particle * (shuffle | 1) + (shuffle >> 32)) % SHUFFLED_NEIGHBOURS;
      ((int32_t*)values)[i] = (int32_t)((block * SHUFFLED_NEIGHBOURS + place) & INT32_MAX);
    } else {
      ((int32_t*)values)[i] = (int32_t)(cell & INT32_MAX);
    }
  }
}

static struct properties particle_properties(uint64_t particles) {
  static const char* const names[PROPERTY_COUNT] = {"x", "y", "z", "px", "py", "pz", "id1", "id2"};
  const struct properties all = {PROPERTY_COUNT, allocate(PROPERTY_COUNT * sizeof(struct property))};
  for (int i = 0; i < all.count; ++i) {
    const hid_t type = CHECK(H5Tcopy(i < 6 ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT32));
    all.each[i] = (struct property){.number = i, .type = type, .axes = 1, .shape = {particles}, .row_bytes = 4};
    snprintf(all.each[i].name, sizeof all.each[i].name, "%s", names[i]);
  }
  return all;
}

static struct property load_property(hid_t file, int number) {
  struct property property = {.number = number};
  CHECK(H5Lget_name_by_idx(file, ".", H5_INDEX_NAME, H5_ITER_INC, number, property.name, sizeof property.name,
                           H5P_DEFAULT));
  const hid_t dataset = CHECK(H5Dopen2(file, property.name, H5P_DEFAULT));
  const hid_t space = CHECK(H5Dget_space(dataset));
  property.type = CHECK(H5Tcopy(dataset));
  property.axes = (int)CHECK(H5Sget_simple_extent_dims(space, property.shape, NULL));
  const uint64_t bytes = CHECK(H5Sget_simple_extent_npoints(space)) * H5Tget_size(property.type);
  const bool is_array = property.axes > 0 && bytes > 0 && H5Tdetect_class(property.type, H5T_VLEN) == 0 &&
                        H5Tis_variable_str(property.type) == 0;
  check(is_array ? 0 : -1, "a payload must hold only arrays of fixed-size values");
  property.row_bytes = bytes / property.shape[0];
  property.payload = allocate(bytes);
  CHECK(H5Dread(dataset, property.type, H5S_ALL, H5S_ALL, H5P_DEFAULT, property.payload));
  CHECK(H5Sclose(space));
  CHECK(H5Dclose(dataset));
  return property;
}

struct properties make_properties(const struct options* options) {
  if (options->payload == NULL) return particle_properties(options->particles);
  /* The payload is no part of the measurement, whichever connector the environment selects. */
  const hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
  CHECK(H5Pset_vol(access, H5VL_NATIVE, NULL));
  const hid_t file = CHECK(H5Fopen(options->payload, H5F_ACC_RDONLY, access));
  H5G_info_t root;
  CHECK(H5Gget_info(file, &root));
  const struct properties all = {(int)root.nlinks, allocate(root.nlinks * sizeof(struct property))};
  for (int i = 0; i < all.count; ++i) all.each[i] = load_property(file, i);
  CHECK(H5Fclose(file));
  CHECK(H5Pclose(access));
  return all;
}

void free_properties(struct properties all) {
  for (int i = 0; i < all.count; ++i) {
    CHECK(H5Tclose(all.each[i].type));
    free(all.each[i].payload);
  }
  free(all.each);
}

void make_values(const struct property* property, int step, struct rows rows, char* values) {
  if (property->payload == NULL) {
    make_property(property->number, step, rows.first, rows.count, values);
    return;
  }
  /* Turned by a row at each step, so that a reader notices the wrong step. */
  for (uint64_t done = 0, count = 0; done < rows.count; done += count) {
    const uint64_t row = (rows.first + done + step) % property->shape[0];
    count = property->shape[0] - row < rows.count - done ? property->shape[0] - row : rows.count - done;
    memcpy(values + done * property->row_bytes, property->payload + row * property->row_bytes,
           count * property->row_bytes);
  }
}

hid_t make_space(const struct property* property, uint64_t row_count) {
  hsize_t shape[H5S_MAX_RANK];
  memcpy(shape, property->shape, sizeof shape);
  shape[0] = row_count;
  return CHECK(H5Screate_simple(property->axes, shape, NULL));
}

void select_rows(hid_t space, struct rows rows) {
  const hsize_t first[H5S_MAX_RANK] = {rows.first};
  hsize_t count[H5S_MAX_RANK];
  CHECK(H5Sget_simple_extent_dims(space, count, NULL));
  count[0] = rows.count;
  CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, first, NULL, count, NULL));
}
