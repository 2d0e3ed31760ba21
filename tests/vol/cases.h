// What the serial and the MPI cases share. Their datasets are lists of 32-bit integers.
#pragma once

#include <functional>
#include <map>
#include <numeric>

#include "support.h"

namespace support {

using Values = std::vector<int32_t>;

inline Values ramp(size_t count, int32_t first = 0) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline Id create_file(const std::string& name, hid_t access = H5P_DEFAULT) {
  return H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
}

// Contiguous without `chunk`, and otherwise extendible.
inline Id create_dataset(hid_t parent, const char* name, hsize_t size, hsize_t chunk = 0, bool with_filter = false) {
  const Id properties = H5Pcreate(H5P_DATASET_CREATE);
  const hsize_t most = chunk == 0 ? size : H5S_UNLIMITED;
  if (chunk > 0) OK(H5Pset_chunk(properties, 1, &chunk));
  if (with_filter) OK(H5Pset_filter(properties, kFilter, H5Z_FLAG_MANDATORY, 0, nullptr));
  return H5Dcreate2(parent, name, H5T_NATIVE_INT32, simple_space({size}, &most), H5P_DEFAULT, properties, H5P_DEFAULT);
}

inline Id range_of(hid_t dataset, hsize_t first, hsize_t count) {
  Id space = H5Dget_space(dataset);
  OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, nullptr, &count, nullptr));
  return space;
}

inline void write(hid_t dataset, const Values& values, hsize_t first = 0, hid_t properties = H5P_DEFAULT) {
  OK(H5Dwrite(dataset, H5T_NATIVE_INT32, simple_space({values.size()}), range_of(dataset, first, values.size()),
              properties, values.data()));
}

inline void append_row(hid_t dataset, hid_t memory_space, hsize_t number, hsize_t length, const int32_t* values) {
  const hsize_t size[] = {number + 1, length}, start[] = {number, 0}, row[] = {1, length};
  OK(H5Dset_extent(dataset, size));
  const Id space = H5Dget_space(dataset);
  OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, nullptr, row, nullptr));
  OK(H5Dwrite(dataset, H5T_NATIVE_INT32, memory_space, space, H5P_DEFAULT, values));
}

inline Values read_all(hid_t dataset, hid_t properties = H5P_DEFAULT) {
  Values values(H5Sget_simple_extent_npoints(Id(H5Dget_space(dataset))));
  OK(H5Dread(dataset, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, properties, values.data()));
  return values;
}

// From a closed file with the filter alone, which must be there.
inline Values stored(const std::string& file_name, const char* name) {
  const Id file = H5Fopen(file_name.c_str(), H5F_ACC_RDONLY, without_connector());
  const Id dataset = H5Dopen2(file, name, H5P_DEFAULT);
  REQUIRE(has_filter(dataset));
  return read_all(dataset);
}

// Runs the cases that the arguments name, or else all of `usual`.
#define CASE(name) {#name, name}
using Cases = std::map<std::string, std::function<void()>>;
inline void run_cases(char** names, Cases usual, Cases on_request) {
  if (*names == nullptr) {
    for (const auto& [name, run] : usual) {
      context = "In the case " + name;
      run();
      REQUIRE(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 0);
    }
  }
  usual.merge(on_request);
  for (; *names != nullptr; ++names) usual.at (*names)();
}

}  // namespace support
