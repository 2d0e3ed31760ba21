#include "particles.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PARTICLES_PER_CELL = 64, CELLS_PER_AXIS = 256, SHUFFLED_NEIGHBOURS = 256 };

const char* const property_names[PROPERTY_COUNT] = {"x", "y", "z", "px", "py", "pz", "id1", "id2"};

hid_t property_type(int property) { return property < 6 ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT32; }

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
void make_property(int property, int step, uint64_t first, uint64_t count, void* values) {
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

static bool parse_number(const char* text, double least, double most, double* number) {
  char* end = NULL;
  if (text == NULL) return false;
  *number = strtod(text, &end);
  return end != text && *end == '\0' && *number >= least && *number <= most;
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
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  struct options options = {.particles = 1 << 20, .steps = 2};
  if (parse(argv + 1, usage, &options)) return options;
  if (rank == 0) fprintf(stderr, "usage: %s\n", usage);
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

/* Stands for a time step of the simulation or the analysis. The ranks leave it together. */
void compute(const struct options* options) {
  struct timespec left = {.tv_sec = (time_t)options->compute_seconds};
  left.tv_nsec = (long)((options->compute_seconds - (double)left.tv_sec) * 1e9);
  while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
  MPI_Barrier(MPI_COMM_WORLD);
}

void report(const char* what, uint64_t bytes, double seconds) {
  int rank = 0;
  double slowest = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Reduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%s %.1f MiB in %.3f s\n", what, (double)bytes / (1 << 20), slowest);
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
  return memory;
}
