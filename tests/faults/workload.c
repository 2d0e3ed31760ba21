/* fault_workload FILE [mpi] [independent] [latest] [gzip] [sync] [unprivileged]

   Carries out the commands on its standard input and answers each with a line, "ok" or "failed", so that a test knows
   what was acknowledged. It goes on after a failure. The first line that it prints has the ranks' process IDs.

     create | open | look (read-only) | flush | close
     write DATASET FIRST_REGION REGIONS VERSION    makes the dataset if need be
     delete DATASET
     clutter COUNT                                 that many new small datasets
     sleep MILLISECONDS
     read DATASET                                  answers for each region: its version, 0 for fill values, "A-B" for a
                                                   mixture of versions, "wrong" or "error"; or else "absent" */
#include <fcntl.h>
#include <hdf5.h>
#include <linux/capability.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REGIONS = 8, REGION_SIZE = 2048, CHUNK_SIZE = 2 * REGION_SIZE, DATASET_SIZE = REGIONS * REGION_SIZE };
enum { VERSION_SHIFT = 44, MAX_RANKS = 16 };

void note_answer(void) __attribute__((weak)); /* the injector's */

static struct {
  char** words;
  const char* path;
  int rank;
  int ranks;
  hid_t access;
  hid_t transfer;
  hid_t file;
} job = {.ranks = 1, .file = H5I_INVALID_HID};

static bool has(const char* option) {
  for (char** word = job.words; *word != NULL; ++word) {
    if (strcmp(*word, option) == 0) return true;
  }
  return false;
}

/* It names its version, and fits no other dataset or place. Versions differ in how well they compress. */
static uint64_t value_of(uint64_t dataset, uint64_t version, uint64_t index) {
  uint64_t bits = ((dataset * 65537 + version) * DATASET_SIZE + index) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9U;
  return version == 0 ? 0 : version << VERSION_SHIFT | bits >> (64 - 24 - 8 * (version % 3));
}

static const char* name_of(const char* kind, int number) {
  static char name[32];
  snprintf(name, sizeof name, "%s%d", kind, number);
  return name;
}

static hid_t create_dataset(const char* name, hsize_t size) {
  const hsize_t chunk = CHUNK_SIZE;
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  if (size >= chunk) H5Pset_chunk(creation, 1, &chunk);
  if (size >= chunk && has("gzip")) H5Pset_deflate(creation, 1);
  const hid_t space = H5Screate_simple(1, &size, NULL);
  const hid_t dataset = H5Dcreate2(job.file, name, H5T_NATIVE_UINT64, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  H5Sclose(space);
  H5Pclose(creation);
  return dataset;
}

static hid_t select_range(hsize_t first, hsize_t count) {
  const hsize_t size = DATASET_SIZE;
  const hid_t space = H5Screate_simple(1, &size, NULL);
  H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, NULL, &count, NULL);
  return space;
}

static bool write_regions(int number, hsize_t first_region, hsize_t regions, int version) {
  static uint64_t values[DATASET_SIZE];
  const char* name = name_of("d", number);
  const hid_t dataset = H5Lexists(job.file, name, H5P_DEFAULT) == 0 ? create_dataset(name, DATASET_SIZE)
                                                                    : H5Dopen2(job.file, name, H5P_DEFAULT);
  if (dataset < 0) return false;
  const hsize_t first = first_region * REGION_SIZE + regions * REGION_SIZE * job.rank / job.ranks;
  const hsize_t end = first_region * REGION_SIZE + regions * REGION_SIZE * (job.rank + 1) / job.ranks;
  for (hsize_t i = first; i < end; ++i) values[i] = value_of(number, version, i);
  const hid_t space = select_range(first, end - first);
  const bool written = H5Dwrite(dataset, H5T_NATIVE_UINT64, space, space, job.transfer, values) >= 0;
  H5Sclose(space);
  return H5Dclose(dataset) >= 0 && written;
}

static bool clutter(int count) {
  static int made;
  for (const int end = made + count; made < end; ++made) {
    const hid_t dataset = create_dataset(name_of("small", made), 4);
    if (dataset < 0 || H5Dclose(dataset) < 0) return false;
  }
  return true;
}

static void describe_region(hid_t dataset, int number, hsize_t first) {
  static uint64_t values[DATASET_SIZE];
  memset(values + first, 0xa5, REGION_SIZE * sizeof *values);
  const hid_t space = select_range(first, REGION_SIZE);
  const char* fault = H5Dread(dataset, H5T_NATIVE_UINT64, space, space, H5P_DEFAULT, values) < 0 ? "error" : NULL;
  H5Sclose(space);
  unsigned oldest = UINT32_MAX;
  unsigned newest = 0;
  for (hsize_t i = first; fault == NULL && i < first + REGION_SIZE; ++i) {
    const unsigned version = values[i] >> VERSION_SHIFT;
    if (values[i] != value_of(number, version, i)) fault = "wrong";
    if (version < oldest) oldest = version;
    if (version > newest) newest = version;
  }
  if (fault != NULL) {
    printf("%s ", fault);
  } else {
    printf(oldest == newest ? "%u " : "%u-%u ", oldest, newest);
  }
}

static void describe(int number) {
  if (H5Lexists(job.file, name_of("d", number), H5P_DEFAULT) == 0) {
    puts("absent");
    return;
  }
  const hid_t dataset = H5Dopen2(job.file, name_of("d", number), H5P_DEFAULT);
  for (hsize_t first = 0; first < DATASET_SIZE; first += REGION_SIZE) describe_region(dataset, number, first);
  if (dataset >= 0) H5Dclose(dataset);
  puts("");
}

/* Plain HDF5 never syncs, and would otherwise lose everything in a power cut. */
static bool sync_if_asked(void) {
  if (!has("sync")) return true;
  const int file = open(job.path, O_RDONLY);
  const int directory = open(".", O_RDONLY);
  const bool synced = file >= 0 && directory >= 0 && fsync(file) == 0 && fsync(directory) == 0;
  close(file);
  close(directory);
  return synced;
}

static bool carry_out(const char* verb, const int n[4]) {
  if (strcmp(verb, "sleep") == 0) return usleep(n[0] * 1000) == 0;
  if (job.file < 0) {
    if (strcmp(verb, "create") == 0) job.file = H5Fcreate(job.path, H5F_ACC_TRUNC, H5P_DEFAULT, job.access);
    if (strcmp(verb, "open") == 0) job.file = H5Fopen(job.path, H5F_ACC_RDWR, job.access);
    if (strcmp(verb, "look") == 0) job.file = H5Fopen(job.path, H5F_ACC_RDONLY, job.access);
    return job.file >= 0;
  }
  if (strcmp(verb, "write") == 0) return write_regions(n[0], n[1], n[2], n[3]);
  if (strcmp(verb, "delete") == 0) return H5Ldelete(job.file, name_of("d", n[0]), H5P_DEFAULT) >= 0;
  if (strcmp(verb, "clutter") == 0) return clutter(n[0]);
  if (strcmp(verb, "flush") == 0) return H5Fflush(job.file, H5F_SCOPE_GLOBAL) >= 0 && sync_if_asked();
  if (strcmp(verb, "close") != 0 || H5Fclose(job.file) < 0) return false;
  job.file = H5I_INVALID_HID;
  return sync_if_asked();
}

/* So that permissions bind root too. */
static bool drop_capabilities(void) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  return syscall(SYS_capset, &header, none) == 0;
}

static bool next_line(char* line, int size) {
  if (job.rank == 0 && fgets(line, size, stdin) == NULL) line[0] = '\0';
  if (has("mpi")) MPI_Bcast(line, size, MPI_CHAR, 0, MPI_COMM_WORLD);
  return line[0] != '\0';
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  job.path = argv[1];
  job.words = argv + 2;
  if (has("unprivileged") && !drop_capabilities()) return 2;
  int processes[MAX_RANKS] = {getpid()};
  if (has("mpi")) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
    const int own = getpid();
    if (job.ranks > MAX_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Gather(&own, 1, MPI_INT, processes, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  job.access = H5Pcreate(H5P_FILE_ACCESS);
  job.transfer = H5Pcreate(H5P_DATASET_XFER);
  if (has("mpi")) H5Pset_fapl_mpio(job.access, MPI_COMM_WORLD, MPI_INFO_NULL);
  if (has("mpi") && !has("independent")) H5Pset_dxpl_mpio(job.transfer, H5FD_MPIO_COLLECTIVE);
  if (has("latest")) H5Pset_libver_bounds(job.access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST);
  if (job.rank != 0 && freopen("/dev/null", "w", stdout) == NULL) return 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int rank = 0; rank < job.ranks; ++rank) printf("%d%c", processes[rank], rank + 1 < job.ranks ? ' ' : '\n');

  for (char line[80]; next_line(line, sizeof line);) {
    char verb[16] = "";
    int n[4] = {0};
    sscanf(line, "%15s %d %d %d %d", verb, n, n + 1, n + 2, n + 3); /* NOLINT: absent numbers stay 0 */
    if (strcmp(verb, "read") == 0 && job.file >= 0) {
      describe(n[0]);
      continue;
    }
    int succeeded = carry_out(verb, n);
    if (has("mpi")) MPI_Allreduce(MPI_IN_PLACE, &succeeded, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (note_answer != NULL && job.rank == 0) note_answer();
    puts(succeeded ? "ok" : "failed");
  }
  H5Pclose(job.transfer);
  H5Pclose(job.access);
  if (has("mpi")) MPI_Finalize();
  return 0;
}
