/* What VPIC-IO writes and BD-CATS-IO expects: the particles' properties, or the arrays of a payload in their place. */
#ifndef PARTICLES_H
#define PARTICLES_H

#include "job.h"

/* One dataset of each step. The ranks share it out along its first axis: a row is a particle. */
struct property {
  int number;
  char name[256];
  hid_t type;
  int axes;
  hsize_t shape[H5S_MAX_RANK]; /* of one writer's part */
  uint64_t row_bytes;
  char* payload; /* or null */
};

struct properties {
  int count;
  struct property* each;
};

struct rows {
  uint64_t first;
  uint64_t count;
};

struct properties make_properties(const struct options* options);
void free_properties(struct properties all);

/* Any rank can work out any row at any step. */
void make_values(const struct property* property, int step, struct rows rows, char* values);

hid_t make_space(const struct property* property, uint64_t row_count);
void select_rows(hid_t space, struct rows rows);

#endif
