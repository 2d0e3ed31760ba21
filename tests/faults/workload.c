/* fault_workload FILE [mpi] [independent] [latest] [contiguous] [gzip] [row-chunks] [netcdf] [sync] [unprivileged]

   Carries out the commands on its standard input and answers each with a line, "ok" or "failed", so that a test knows
   what was acknowledged. It goes on after a failure. The first line that it prints has the ranks' process IDs.

     create | open | look (read-only) | flush | close
     write DATASET FIRST_REGION REGIONS VERSION    makes the dataset if need be
     define DATASET                                makes an extendible one, whose regions are its rows
     append DATASET ROW VERSION                    extends it to that row
     attribute NUMBER VERSION                      of the root group
     delete DATASET
     clutter COUNT                                 that many new small datasets
     sleep MILLISECONDS
     read DATASET                                  answers for each region: its version, 0 for fill values, "A-B" for a
                                                   mixture of versions, "wrong" or "error"; or else "absent".
                                                   Dataset -1 stands for the attributes.
     count                                         answers with the number of datasets

   With `netcdf` the netCDF library writes the file, and dataset 0 is the time of each record. */
#include <fcntl.h>
#include <hdf5.h>
#include <linux/capability.h>
#include <mpi.h>
#include <netcdf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REGIONS = 8, REGION_SIZE = 2048, CHUNK_SIZE = 2 * REGION_SIZE, DATASET_SIZE = REGIONS * REGION_SIZE };
enum { ROW_SIZE = 512, CHUNK_ROWS = 16, MAX_ROWS = DATASET_SIZE / ROW_SIZE, MAX_EXTENDIBLE = 8 };
enum { ATTRIBUTES = -1, MAX_ATTRIBUTES = 8, ATTRIBUTE_SIZE = 80 };
enum { VERSION_SHIFT = 44, MAX_RANKS = 16 };

void note_answer(bool succeeded) __attribute__((weak)); /* the injector's */

static struct {
  char** words;
  const char* path;
  int rank;
  int ranks;
  hid_t access;
  hid_t transfer;
  hid_t file;
  int netcdf;
} job = {.ranks = 1, .file = H5I_INVALID_HID, .netcdf = -1};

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

static const uint64_t* values_of(int dataset, int version, hsize_t first, hsize_t count) {
  static uint64_t values[DATASET_SIZE];
  for (hsize_t i = 0; i < count; ++i) values[i] = value_of(dataset, version, first + i);
  return values;
}

static const char* name_of(const char* kind, int number) {
  static char name[32];
  snprintf(name, sizeof name, "%s%d", kind, number);
  return name;
}

static hid_t create_dataset(const char* name, hsize_t size) {
  const hsize_t chunk = CHUNK_SIZE;
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  if (size >= chunk && !has("contiguous")) H5Pset_chunk(creation, 1, &chunk);
  if (size >= chunk && has("gzip")) H5Pset_deflate(creation, 1);
  const hid_t space = H5Screate_simple(1, &size, NULL);
  const hid_t dataset = H5Dcreate2(job.file, name, H5T_NATIVE_UINT64, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  H5Sclose(space);
  H5Pclose(creation);
  return dataset;
}

/* Of a dataset's first dimension, and all of the other. */
static herr_t transfer_range(hid_t dataset, hsize_t first, hsize_t count, const uint64_t* from, uint64_t* to) {
  const hid_t space = H5Dget_space(dataset);
  H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){first, 0}, NULL, (hsize_t[]){count, ROW_SIZE}, NULL);
  const hsize_t size = H5Sget_simple_extent_ndims(space) == 2 ? count * ROW_SIZE : count;
  const hid_t memory = H5Screate_simple(1, &size, NULL);
  const herr_t result = from != NULL ? H5Dwrite(dataset, H5T_NATIVE_UINT64, memory, space, job.transfer, from)
                                     : H5Dread(dataset, H5T_NATIVE_UINT64, memory, space, H5P_DEFAULT, to);
  H5Sclose(memory);
  H5Sclose(space);
  return result;
}

static bool write_regions(int number, hsize_t first_region, hsize_t regions, int version) {
  const char* name = name_of("d", number);
  const hid_t dataset = H5Lexists(job.file, name, H5P_DEFAULT) == 0 ? create_dataset(name, DATASET_SIZE)
                                                                    : H5Dopen2(job.file, name, H5P_DEFAULT);
  if (dataset < 0) return false;
  const hsize_t first = first_region * REGION_SIZE + regions * REGION_SIZE * job.rank / job.ranks;
  const hsize_t count = first_region * REGION_SIZE + regions * REGION_SIZE * (job.rank + 1) / job.ranks - first;
  const bool written = transfer_range(dataset, first, count, values_of(number, version, first, count), NULL) >= 0;
  return H5Dclose(dataset) >= 0 && written;
}

/* They stay open, as in a program that logs. */
static hid_t extendible[MAX_EXTENDIBLE];

static bool define(int number) {
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(creation, 2, (hsize_t[]){has("row-chunks") ? 1 : CHUNK_ROWS, ROW_SIZE});
  const hid_t space = H5Screate_simple(2, (hsize_t[]){0, ROW_SIZE}, (hsize_t[]){H5S_UNLIMITED, ROW_SIZE});
  extendible[number] =
      H5Dcreate2(job.file, name_of("d", number), H5T_NATIVE_UINT64, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  H5Sclose(space);
  H5Pclose(creation);
  return extendible[number] > 0;
}

static bool append(int number, hsize_t row, int version) {
  if (extendible[number] <= 0) extendible[number] = H5Dopen2(job.file, name_of("d", number), H5P_DEFAULT);
  return extendible[number] > 0 && H5Dset_extent(extendible[number], (hsize_t[]){row + 1, ROW_SIZE}) >= 0 &&
         transfer_range(extendible[number], row, 1, values_of(number, version, row * ROW_SIZE, ROW_SIZE), NULL) >= 0;
}

static bool close_file(void) {
  bool closed = true;
  for (int number = 0; number < MAX_EXTENDIBLE; ++number) {
    if (extendible[number] > 0) closed &= H5Dclose(extendible[number]) >= 0;
    extendible[number] = H5I_INVALID_HID;
  }
  if (H5Fclose(job.file) < 0) return false;
  job.file = H5I_INVALID_HID;
  return closed;
}

static bool write_attribute(int number, int version) {
  const char* name = name_of("a", number);
  const hid_t space = H5Screate_simple(1, (hsize_t[]){ATTRIBUTE_SIZE}, NULL);
  const hid_t attribute = H5Aexists(job.file, name) == 0
                              ? H5Acreate2(job.file, name, H5T_NATIVE_UINT64, space, H5P_DEFAULT, H5P_DEFAULT)
                              : H5Aopen(job.file, name, H5P_DEFAULT);
  H5Sclose(space);
  if (attribute < 0) return false;
  const uint64_t* values = values_of(ATTRIBUTES, version, (hsize_t)number * ATTRIBUTE_SIZE, ATTRIBUTE_SIZE);
  const bool written = H5Awrite(attribute, H5T_NATIVE_UINT64, values) >= 0;
  return H5Aclose(attribute) >= 0 && written;
}

static bool clutter(int count) {
  static int made;
  for (const int end = made + count; made < end; ++made) {
    const hid_t dataset = create_dataset(name_of("small", made), 4);
    if (dataset < 0 || H5Dclose(dataset) < 0) return false;
  }
  return true;
}

static void describe_values(const uint64_t* values, int number, hsize_t first, hsize_t count) {
  unsigned oldest = UINT32_MAX;
  unsigned newest = 0;
  for (hsize_t i = 0; i < count; ++i) {
    const unsigned version = values[i] >> VERSION_SHIFT;
    if (values[i] != value_of(number, version, first + i)) {
      printf("wrong ");
      return;
    }
    if (version < oldest) oldest = version;
    if (version > newest) newest = version;
  }
  printf(oldest == newest ? "%u " : "%u-%u ", oldest, newest);
}

static void describe_regions(hid_t dataset, int number) {
  const hid_t space = H5Dget_space(dataset);
  hsize_t extent[H5S_MAX_RANK] = {0};
  const int rank = H5Sget_simple_extent_dims(space, extent, NULL);
  H5Sclose(space);
  const hsize_t step = rank == 1 && extent[0] == DATASET_SIZE ? REGION_SIZE : 1;
  const hsize_t size = rank == 2 ? ROW_SIZE : step;
  if (rank < 1 || rank > 2 || extent[0] / step > MAX_ROWS) {
    printf("broken");
    return;
  }
  for (hsize_t region = 0; region * step < extent[0]; ++region) {
    uint64_t values[REGION_SIZE];
    memset(values, 0xa5, sizeof values);
    if (transfer_range(dataset, region * step, step, NULL, values) < 0) {
      printf("error ");
    } else {
      describe_values(values, number, region * size, size);
    }
  }
}

static void describe_attribute(int number) {
  if (H5Aexists(job.file, name_of("a", number)) == 0) {
    printf("absent ");
    return;
  }
  uint64_t values[ATTRIBUTE_SIZE];
  const hid_t attribute = H5Aopen(job.file, name_of("a", number), H5P_DEFAULT);
  if (attribute < 0 || H5Aget_storage_size(attribute) != sizeof values ||
      H5Aread(attribute, H5T_NATIVE_UINT64, values) < 0) {
    printf("error ");
  } else {
    describe_values(values, ATTRIBUTES, (hsize_t)number * ATTRIBUTE_SIZE, ATTRIBUTE_SIZE);
  }
  if (attribute >= 0) H5Aclose(attribute);
}

static void describe(int number) {
  if (number == ATTRIBUTES) {
    for (int attribute = 0; attribute < MAX_ATTRIBUTES; ++attribute) describe_attribute(attribute);
  } else if (H5Lexists(job.file, name_of("d", number), H5P_DEFAULT) == 0) {
    printf("absent");
  } else {
    const hid_t dataset = H5Dopen2(job.file, name_of("d", number), H5P_DEFAULT);
    dataset < 0 ? (void)printf("broken") : describe_regions(dataset, number);
    if (dataset >= 0) H5Dclose(dataset);
  }
  puts("");
}

static herr_t count_dataset(hid_t group, const char* name, const H5L_info2_t* link, void* count) {
  (void)group;
  (void)link;
  *(int*)count += strcmp(name, "cell") != 0; /* netCDF's dimension */
  return 0;
}

static void count_datasets(void) {
  int count = 0;
  const herr_t result = H5Literate2(job.file, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, count_dataset, &count);
  result < 0 ? puts("broken") : printf("%d\n", count);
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

static bool succeeds(int netcdf_status) {
  if (netcdf_status != NC_NOERR) fprintf(stderr, "%s\n", nc_strerror(netcdf_status));
  return netcdf_status == NC_NOERR;
}

static bool define_variable(int number) {
  int dimensions[2];
  int variable = 0;
  const unsigned long long fill = 0;
  return succeeds(nc_inq_dimid(job.netcdf, "d0", dimensions)) &&
         succeeds(nc_inq_dimid(job.netcdf, "cell", dimensions + 1)) &&
         succeeds(nc_def_var(job.netcdf, name_of("d", number), NC_UINT64, number ? 2 : 1, dimensions, &variable)) &&
         succeeds(nc_def_var_fill(job.netcdf, variable, NC_FILL, &fill)) &&
         (number == 0 ||
          succeeds(nc_def_var_chunking(job.netcdf, variable, NC_CHUNKED, (size_t[]){CHUNK_ROWS, ROW_SIZE})));
}

static bool append_record(int number, size_t row, int version) {
  int variable = 0;
  const size_t size = number ? ROW_SIZE : 1;
  const uint64_t* values = values_of(number, version, row * size, size);
  return succeeds(nc_inq_varid(job.netcdf, name_of("d", number), &variable)) &&
         succeeds(nc_put_vara(job.netcdf, variable, (size_t[]){row, 0}, (size_t[]){1, size}, values));
}

static bool carry_out_with_netcdf(const char* verb, const int n[4]) {
  int id = 0;
  if (job.netcdf < 0) {
    const bool creates = strcmp(verb, "create") == 0;
    if (!creates && strcmp(verb, "open") != 0) return false;
    if (!succeeds(creates ? nc_create(job.path, NC_NETCDF4, &id) : nc_open(job.path, NC_WRITE, &id))) return false;
    job.netcdf = id;
    return !creates || (succeeds(nc_def_dim(job.netcdf, "d0", NC_UNLIMITED, &id)) &&
                        succeeds(nc_def_dim(job.netcdf, "cell", ROW_SIZE, &id)));
  }
  if (strcmp(verb, "define") == 0) return define_variable(n[0]);
  if (strcmp(verb, "append") == 0) return append_record(n[0], n[1], n[2]);
  if (strcmp(verb, "flush") == 0) return succeeds(nc_sync(job.netcdf)) && sync_if_asked();
  if (strcmp(verb, "close") != 0 || !succeeds(nc_close(job.netcdf))) return false;
  job.netcdf = -1;
  return sync_if_asked();
}

static bool opens_with_netcdf(void) {
  int id = 0;
  return succeeds(nc_open(job.path, NC_NOWRITE, &id)) && succeeds(nc_close(id));
}

static bool carry_out(const char* verb, const int n[4]) {
  if (strcmp(verb, "sleep") == 0) return usleep(n[0] * 1000) == 0;
  if (has("netcdf") && job.file < 0) {
    if (strcmp(verb, "look") != 0) return carry_out_with_netcdf(verb, n);
    if (!opens_with_netcdf()) return false;
  }
  if (job.file < 0) {
    if (strcmp(verb, "create") == 0) job.file = H5Fcreate(job.path, H5F_ACC_TRUNC, H5P_DEFAULT, job.access);
    if (strcmp(verb, "open") == 0) job.file = H5Fopen(job.path, H5F_ACC_RDWR, job.access);
    if (strcmp(verb, "look") == 0) job.file = H5Fopen(job.path, H5F_ACC_RDONLY, job.access);
    return job.file >= 0;
  }
  if (strcmp(verb, "write") == 0) return write_regions(n[0], n[1], n[2], n[3]);
  if (strcmp(verb, "define") == 0) return n[0] < MAX_EXTENDIBLE && define(n[0]);
  if (strcmp(verb, "append") == 0) return n[0] < MAX_EXTENDIBLE && append(n[0], n[1], n[2]);
  if (strcmp(verb, "attribute") == 0) return write_attribute(n[0], n[1]);
  if (strcmp(verb, "delete") == 0) return H5Ldelete(job.file, name_of("d", n[0]), H5P_DEFAULT) >= 0;
  if (strcmp(verb, "clutter") == 0) return clutter(n[0]);
  if (strcmp(verb, "flush") == 0) return H5Fflush(job.file, H5F_SCOPE_GLOBAL) >= 0 && sync_if_asked();
  return strcmp(verb, "close") == 0 && close_file() && sync_if_asked();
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
    if (strcmp(verb, "count") == 0 && job.file >= 0) {
      count_datasets();
      continue;
    }
    int succeeded = carry_out(verb, n);
    if (has("mpi")) MPI_Allreduce(MPI_IN_PLACE, &succeeded, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (note_answer != NULL && job.rank == 0) note_answer(succeeded);
    puts(succeeded ? "ok" : "failed");
  }
  H5Pclose(job.transfer);
  H5Pclose(job.access);
  if (has("mpi")) MPI_Finalize();
  return 0;
}
