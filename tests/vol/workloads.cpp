// workloads NAME FILE COUNT: the small-call workloads of bench_connector.py, in C so that no interpreter hides their
// cost. Prints the seconds, and the peak memory in bytes.
#include <chrono>
#include <fstream>
#include <random>

#include "cases.h"

namespace {

using namespace support;

Values walk(size_t count) {
  std::mt19937 random(1);
  Values values(count);
  int32_t value = 0;
  for (int32_t& each : values) each = value += static_cast<int32_t>(random() % 64) - 32;
  return values;
}

void small_objects(const std::string& name, hsize_t count) {
  const Values values = ramp(16);
  const Id space = simple_space({values.size()});
  const hid_t type = H5T_NATIVE_INT32;
  Id file = create_file(name);
  for (hsize_t number = 0; number < count; ++number) {
    const Id dataset =
        H5Dcreate2(file, std::to_string(number).c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    OK(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
    OK(H5Awrite(Id(H5Acreate2(dataset, "a", type, space, H5P_DEFAULT, H5P_DEFAULT)), type, values.data()));
  }
  file.close();
  file = H5Fopen(name.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  for (hsize_t number = 0; number < count; ++number) {
    const Id dataset = H5Dopen2(file, std::to_string(number).c_str(), H5P_DEFAULT);
    Values data(values.size()), attribute(values.size());
    OK(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data.data()));
    OK(H5Aread(Id(H5Aopen(dataset, "a", H5P_DEFAULT)), type, attribute.data()));
    REQUIRE(data == values && attribute == values);
  }
}

void appends(const std::string& name, hsize_t count) {
  constexpr hsize_t kRow = 16;
  const Values values = walk(count * kRow);
  const Dims empty{0, kRow}, most{H5S_UNLIMITED, kRow}, chunk{1024, kRow}, row{1, kRow};
  const Id file = create_file(name), properties = H5Pcreate(H5P_DATASET_CREATE), memory = simple_space(row);
  OK(H5Pset_chunk(properties, 2, chunk.data()));
  OK(H5Pset_filter(properties, kFilter, H5Z_FLAG_MANDATORY, 0, nullptr));
  const Id dataset =
      H5Dcreate2(file, "x", H5T_NATIVE_INT32, simple_space(empty, most.data()), H5P_DEFAULT, properties, H5P_DEFAULT);
  for (hsize_t number = 0; number < count; ++number) append_row(dataset, memory, number, kRow, &values[number * kRow]);
  REQUIRE(read_all(dataset) == values);
}

void chunks(const std::string& name, hsize_t count) {
  const Values values = walk(count * 1024);
  write(create_dataset(create_file(name), "x", values.size(), 1024, true), values);
  const Id file = H5Fopen(name.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  REQUIRE(read_all(Id(H5Dopen2(file, "x", H5P_DEFAULT))) == values);
}

// `count` writes of 64 MiB from one buffer, off the chunks' borders.
void stream(const std::string& name, hsize_t count) {
  Values values = walk((size_t{16} << 20) + 1);
  const hsize_t size = values.size();
  {
    const Id file = create_file(name), dataset = create_dataset(file, "x", count * size);
    for (hsize_t number = 0; number < count; ++number) {
      values[0] = static_cast<int32_t>(number);
      write(dataset, values, number * size);
    }
  }
  const Id file = H5Fopen(name.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), dataset = H5Dopen2(file, "x", H5P_DEFAULT);
  Values read(size);
  for (hsize_t number = 0; number < count; ++number) {
    values[0] = static_cast<int32_t>(number);
    OK(H5Dread(dataset, H5T_NATIVE_INT32, H5S_BLOCK, range_of(dataset, number * size, size), H5P_DEFAULT, read.data()));
    REQUIRE(read == values);
  }
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  const std::map<std::string, void (*)(const std::string&, hsize_t)> workloads{CASE(small_objects), CASE(appends),
                                                                               CASE(chunks), CASE(stream)};
  OK(H5open());
  OK(H5Zfilter_avail(kFilter));
  const auto start = std::chrono::steady_clock::now();
  workloads.at(argv[1])(argv[2], std::stoull(argv[3]));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  // Not getrusage, whose peak is inherited from the parent.
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  size_t kibibytes = 0;
  if (!(status >> kibibytes)) return 1;
  std::printf("%f %zu\n", seconds.count(), kibibytes * 1024);
  return 0;
}
