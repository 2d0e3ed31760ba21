#include "job.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static bool parse_number(const char* text, double least, double most, double* number) {
  char* end = NULL;
  if (text == NULL) return false;
  *number = strtod(text, &end);
  return end != text && *end == '\0' && *number >= least && *number <= most;
}

/* ID[,VALUE]... */
static bool parse_filter(const char* text, struct filter* filter) {
  char* end = NULL;
  if (text == NULL) return false;
  const long id = strtol(text, &end, 10);
  if (id < 1 || id > H5Z_FILTER_MAX) return false;
  filter->id = (H5Z_filter_t)id;
  while (*end == ',' && filter->count < MAX_FILTER_VALUES) {
    text = end + 1;
    const unsigned long value = strtoul(text, &end, 10);
    if (end == text || value > UINT_MAX) return false;
    filter->values[filter->count++] = (unsigned)value;
  }
  return *end == '\0';
}

static bool parse(char** arguments, const char* usage, struct options* options) {
  for (double number = 0; *arguments != NULL; ++arguments) {
    const char* word = *arguments;
    if (word[0] != '-' && options->file == NULL) {
      options->file = word;
    } else if (strstr(usage, word) == NULL) {
      return false;
    } else if (strcmp(word, "--independent") == 0) {
      options->independent = true;
    } else if (strcmp(word, "--in-memory") == 0) {
      options->in_memory = true;
    } else if (strcmp(word, "--sync") == 0) {
      options->sync = true;
    } else if (strcmp(word, "--json") == 0) {
      options->json = true;
    } else if (strcmp(word, "--payload") == 0 && arguments[1] != NULL) {
      options->payload = *++arguments;
    } else if (strcmp(word, "--filter") == 0 && options->filter_count < MAX_FILTERS) {
      if (!parse_filter(*++arguments, &options->filters[options->filter_count++])) return false;
    } else if (strcmp(word, "--particles") == 0 && parse_number(*++arguments, 1, 1e12, &number)) {
      options->particles = (uint64_t)number;
    } else if (strcmp(word, "--steps") == 0 && parse_number(*++arguments, 1, 1e6, &number)) {
      options->steps = (int)number;
    } else if (strcmp(word, "--compute") == 0 && parse_number(*++arguments, 0, 1e6, &number)) {
      options->compute_seconds = number;
    } else {
      return false;
    }
  }
  return options->file != NULL;
}

struct options start(int argc, char** argv, const char* usage) {
  struct options options = {.particles = 1 << 20, .steps = 2};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &options.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &options.ranks);
  if (parse(argv + 1, usage, &options)) return options;
  if (options.rank == 0) fprintf(stderr, "usage: %s\n", usage);
  MPI_Finalize();
  exit(2);
}

hid_t mpi_file_access(void) {
  const hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
  CHECK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
  return access;
}

hid_t mpi_transfer(const struct options* options) {
  const hid_t transfer = CHECK(H5Pcreate(H5P_DATASET_XFER));
  CHECK(H5Pset_dxpl_mpio(transfer, options->independent ? H5FD_MPIO_INDEPENDENT : H5FD_MPIO_COLLECTIVE));
  return transfer;
}

/* Stands for a time step of the simulation or the analysis. */
void compute(const struct options* options) {
  struct timespec left = {.tv_sec = (time_t)options->compute_seconds};
  left.tv_nsec = (long)((options->compute_seconds - (double)left.tv_sec) * 1e9);
  while (options->compute_seconds > 0 && nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

static double now_together(void) {
  struct timespec time;
  MPI_Barrier(MPI_COMM_WORLD);
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void start_timing(struct stopwatch* watch) {
  watch->last_start = now_together();
  if (watch->first_start == 0) watch->first_start = watch->last_start;
}

void stop_timing(struct stopwatch* watch) {
  watch->last_stop = now_together();
  watch->seconds += watch->last_stop - watch->last_start;
}

void report(const struct options* options, const char* what, uint64_t bytes, const struct stopwatch* watch) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage));
  uint64_t peak_memory = (uint64_t)usage.ru_maxrss * 1024;
  MPI_Allreduce(MPI_IN_PLACE, &peak_memory, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  if (options->rank != 0) return;
  if (options->json) {
    printf("{\"result\": \"%s\", \"bytes\": %" PRIu64 ", \"seconds\": %f, \"start\": %f, \"end\": %f, ", what, bytes,
           watch->seconds, watch->first_start, watch->last_stop);
    printf("\"peak_memory\": %" PRIu64 "}\n", peak_memory);
  } else {
    printf("%s %.1f MiB in %.3f s\n", what, (double)bytes / (1 << 20), watch->seconds);
  }
}

int64_t check(int64_t result, const char* call) {
  if (result >= 0) return result;
  fprintf(stderr, "failed: %s\n", call);
  MPI_Abort(MPI_COMM_WORLD, 1);
  exit(1);
}

void* allocate(uint64_t bytes) {
  void* memory = malloc(bytes > 0 ? bytes : 1);
  check(memory == NULL ? -1 : 0, "malloc");
  return memset(memory, 0xa5, bytes);
}
