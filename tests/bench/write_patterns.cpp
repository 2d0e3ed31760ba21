// write_patterns NAME FILE COUNT: an unmodified program's awkward ways to write, for bench_connector.py. Prints the
// seconds until the file is closed and synced, and then those that one thread of each rank needs to compress the data.
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <random>

#include "engine/api/hcompress.h"
#include "tests/vol/cases.h"

namespace {

using namespace support;

constexpr size_t kMebibyte = size_t{1} << 20;
int rank = 0;
int ranks = 1;

// What a pattern writes: `count` units of these many values. Each is a dataset, or all are parts of "x".
struct Pattern {
  void (*write)(hid_t file, const Values& values, hsize_t count);
  hsize_t unit;
  size_t chunk_bytes;
  size_t members = 1;
  bool is_split = false;
};

Values walk(size_t count, size_t members) {
  std::mt19937 random(1);
  Values values(count);
  for (size_t at = 0; at < count; ++at)
    values[at] = (at < members ? 0 : values[at - members]) + static_cast<int32_t>(random() % 64) - 32;
  return values;
}

constexpr size_t kMembers = 8;

Id compound_of(size_t first, size_t count) {
  Id type = H5Tcreate(H5T_COMPOUND, count * sizeof(int32_t));
  for (size_t member = 0; member < count; ++member)
    OK(H5Tinsert(type, std::to_string(first + member).c_str(), member * sizeof(int32_t), H5T_NATIVE_INT32));
  return type;
}

void compound_members(hid_t file, const Values& values, hsize_t count) {
  const Id dataset =
      H5Dcreate2(file, "x", compound_of(0, kMembers), simple_space({count}), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  Values column(count);
  for (size_t member = 0; member < kMembers; ++member) {
    for (size_t row = 0; row < count; ++row) column[row] = values[row * kMembers + member];
    OK(H5Dwrite(dataset, compound_of(member, 1), H5S_ALL, H5S_ALL, H5P_DEFAULT, column.data()));
  }
}

constexpr hsize_t kSmallDataset = 32768;

void write_part(hid_t dataset, const int32_t* values, hsize_t first, hsize_t count, hid_t properties = H5P_DEFAULT) {
  OK(H5Dwrite(dataset, H5T_NATIVE_INT32, H5S_BLOCK, range_of(dataset, first, count), properties, values));
}

void write_datasets(hid_t file, const Values& values, hsize_t count, bool collective) {
  const hsize_t share = kSmallDataset / ranks;
  const Id properties = transfer(collective);
  for (hsize_t number = 0; number < count; ++number) {
    write_part(create_dataset(file, std::to_string(number).c_str(), kSmallDataset),
               &values[number * kSmallDataset + rank * share], rank * share, share, properties);
  }
}

void small_datasets(hid_t file, const Values& values, hsize_t count) { write_datasets(file, values, count, false); }

void collective_datasets(hid_t file, const Values& values, hsize_t count) { write_datasets(file, values, count, true); }

constexpr hsize_t kSmallChunk = 1024;

void small_chunks(hid_t file, const Values& values, hsize_t /*count*/) {
  write(create_dataset(file, "x", values.size(), kSmallChunk), values);
}

void chunk_by_chunk(hid_t file, const Values& values, hsize_t count) {
  const Id dataset = create_dataset(file, "x", values.size(), kSmallChunk);
  for (hsize_t number = 0; number < count; ++number)
    write_part(dataset, &values[number * kSmallChunk], number * kSmallChunk, kSmallChunk);
}

constexpr hsize_t kRow = 16;

void append_rows(hid_t file, const Values& values, hsize_t count, hsize_t rows_between_deletions) {
  const Dims empty{0, kRow}, most{H5S_UNLIMITED, kRow}, chunk{1024, kRow}, row{1, kRow};
  const Id properties = H5Pcreate(H5P_DATASET_CREATE), memory = simple_space(row);
  OK(H5Pset_chunk(properties, 2, chunk.data()));
  const Id dataset =
      H5Dcreate2(file, "x", H5T_NATIVE_INT32, simple_space(empty, most.data()), H5P_DEFAULT, properties, H5P_DEFAULT);
  for (hsize_t number = 0; number < count; ++number) {
    append_row(dataset, memory, number, kRow, &values[number * kRow]);
    if (number % rows_between_deletions != 0) continue;
    if (number > 0) OK(H5Ldelete(file, "status", H5P_DEFAULT));
    write(create_dataset(file, "status", kRow), ramp(kRow));
  }
}

void appends(hid_t file, const Values& values, hsize_t count) { append_rows(file, values, count, count); }

void appends_and_deletions(hid_t file, const Values& values, hsize_t count) { append_rows(file, values, count, 10); }

template <typename Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The connector has done so already, and plain HDF5 never does.
void sync_file(const char* name) {
  const int descriptor = open(name, O_RDONLY);
  REQUIRE(descriptor >= 0 && fsync(descriptor) == 0 && close(descriptor) == 0);
}

void check(const char* name, const Pattern& pattern, const Values& values, hsize_t count) {
  const Id file = H5Fopen(name, H5F_ACC_RDONLY, without_connector());
  const Id type = pattern.members > 1 ? compound_of(0, pattern.members) : Id(H5Tcopy(H5T_NATIVE_INT32));
  Values read(values.size());
  for (hsize_t number = 0; number < (pattern.is_split ? count : 1); ++number) {
    const Id dataset = H5Dopen2(file, pattern.is_split ? std::to_string(number).c_str() : "x", H5P_DEFAULT);
    REQUIRE(has_filter(dataset) == (std::getenv("HDF5_VOL_CONNECTOR") != nullptr));
    OK(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &read[number * pattern.unit]));
  }
  REQUIRE(read == values);
}

void compress_own_share(const Pattern& pattern, const Values& values) {
  const std::string type = std::to_string(pattern.members) + "i4";
  const size_t step = pattern.chunk_bytes / sizeof(int32_t);
  for (size_t at = rank * step; at < values.size(); at += ranks * step) {
    const size_t length = std::min(step, values.size() - at), elements = length / pattern.members;
    const hcompress_array array{type.c_str(), 1, &elements, nullptr};
    void* stored = nullptr;
    size_t size = 0;
    OK(hcompress_compress(&values[at], length * sizeof(int32_t), &array, nullptr, &stored, &size));
    hcompress_free(stored);
  }
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  const std::map<std::string, Pattern> patterns{
      {"compound_members", {compound_members, kMembers, kMebibyte, kMembers}},
      {"small_datasets", {small_datasets, kSmallDataset, 4 * kSmallDataset, 1, true}},
      {"collective_datasets", {collective_datasets, kSmallDataset, 4 * kSmallDataset, 1, true}},
      {"small_chunks", {small_chunks, kSmallChunk, 4 * kSmallChunk}},
      {"chunk_by_chunk", {chunk_by_chunk, kSmallChunk, 4 * kSmallChunk}},
      {"appends", {appends, kRow, 4096 * kRow}},
      {"appends_and_deletions", {appends_and_deletions, kRow, 4096 * kRow}}};
  const Pattern& pattern = patterns.at(argv[1]);
  const char* name = argv[2];
  const hsize_t count = std::stoull(argv[3]);
  const bool is_parallel = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr;
  if (is_parallel) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  }
  const Values values = walk(count * pattern.unit, pattern.members);
  OK(H5open());
  if (is_parallel) MPI_Barrier(MPI_COMM_WORLD);
  const double writing = seconds_of([&] {
    pattern.write(create_file(name, file_access(is_parallel ? MPI_COMM_WORLD : MPI_COMM_NULL)), values, count);
    sync_file(name);
    if (is_parallel) MPI_Barrier(MPI_COMM_WORLD);
  });
  setenv("HCOMPRESS_THREADS", "1", 1);
  const double compressing = seconds_of([&] { compress_own_share(pattern, values); });
  check(name, pattern, values, count);
  if (rank == 0) std::printf("%f %f\n", writing, compressing);
  if (is_parallel) MPI_Finalize();
  return 0;
}
