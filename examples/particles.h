/* What VPIC-IO and BD-CATS-IO share: the particles' values, the options and the checks. */
#ifndef PARTICLES_H
#define PARTICLES_H

#include <hdf5.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum { PROPERTY_COUNT = 8, PROPERTY_SIZE = 4 };

extern const char* const property_names[PROPERTY_COUNT];
hid_t property_type(int property);

/* Fills `values` for `count` particles from number `first`. Any rank can work out any particle at any step. */
void make_property(int property, int step, uint64_t first, uint64_t count, void* values);

struct options {
  const char* file;
  uint64_t particles; /* for each rank */
  int steps;
  double compute_seconds;
  bool independent;
};

/* Starts MPI too. Prints `usage` and exits if the arguments are wrong. */
struct options start(int argc, char** argv, const char* usage);

hid_t mpi_file_access(void);
hid_t mpi_transfer(const struct options* options);
void compute(const struct options* options);
/* Collective. Prints the slowest rank's time. */
void report(const char* what, uint64_t bytes, double seconds);

/* Both end the job on failure. */
int64_t check(int64_t result, const char* call);
void* allocate(uint64_t bytes);
#define CHECK(call) check(call, #call)

#endif
