/* What VPIC-IO and BD-CATS-IO share as MPI jobs: the options, the timing and the checks. */
#ifndef JOB_H
#define JOB_H

#include <hdf5.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_FILTERS = 4, MAX_FILTER_VALUES = 20 };

struct filter {
  H5Z_filter_t id;
  size_t count;
  unsigned values[MAX_FILTER_VALUES];
};

struct options {
  int rank;
  int ranks;
  const char* file;
  const char* payload; /* an HDF5 file, or null */
  uint64_t particles;  /* for each rank */
  int steps;
  double compute_seconds;
  int filter_count;
  struct filter filters[MAX_FILTERS];
  bool independent;
  bool in_memory; /* all the steps at once, so that no making or checking of values comes between them */
  bool sync;
  bool json;
};

/* Starts MPI too. Prints `usage` and exits if the arguments are wrong. */
struct options start(int argc, char** argv, const char* usage);

hid_t mpi_file_access(void);
hid_t mpi_transfer(const struct options* options);
void compute(const struct options* options);

/* The ranks start and stop together, so it shows the slowest one's time in each stretch. */
struct stopwatch {
  double seconds;
  double first_start; /* CLOCK_MONOTONIC */
  double last_start;
  double last_stop;
};

void start_timing(struct stopwatch* watch);
void stop_timing(struct stopwatch* watch);
/* Collective. */
void report(const struct options* options, const char* what, uint64_t bytes, const struct stopwatch* watch);

/* Both end the job on failure. The memory is touched, so that no page fault is timed. */
int64_t check(int64_t result, const char* call);
void* allocate(uint64_t bytes);
#define CHECK(call) check(call, #call)

#endif
