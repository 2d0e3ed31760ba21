// What the connector's test programs share. They use HDF5 and MPI as any program would.
#pragma once

#include <hdf5.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

namespace support {

using Dims = std::vector<hsize_t>;

inline std::string context;  // printed with a failure

inline bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

inline void require(bool holds, const char* what, int line) {
  if (holds) return;
  H5Eprint2(H5E_DEFAULT, stderr);
  std::fprintf(stderr, "line %d: %s does not hold. %s\n", line, what, context.c_str());
  if (mpi_is_running()) MPI_Abort(MPI_COMM_WORLD, 1);
  std::_Exit(1);
}

template <typename Result>
Result checked(Result result, const char* what, int line) {
  require(result >= 0, what, line);
  return result;
}

#define REQUIRE(condition) support::require(condition, #condition, __LINE__)
#define OK(call) support::checked(call, #call " >= 0", __LINE__)

class Id {
 public:
  Id() = default;
  Id(hid_t id) : id_(OK(id)) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Id& operator=(Id&& other) noexcept {
    close();
    id_ = std::exchange(other.id_, -1);
    return *this;
  }
  ~Id() { close(); }

  operator hid_t() const { return id_; }
  void close() {
    if (id_ >= 0) OK(H5Idec_ref(std::exchange(id_, -1)));
  }

 private:
  hid_t id_ = -1;
};

inline bool error_mentions(const std::string& words) {
  std::string text;
  const auto append = [](unsigned, const H5E_error2_t* error, void* all) -> herr_t {
    *static_cast<std::string*>(all) += error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, append, &text);
  return text.find(words) != std::string::npos;
}

inline Id simple_space(const Dims& dims, const hsize_t* max_dims = nullptr) {
  return H5Screate_simple(static_cast<int>(dims.size()), dims.data(), max_dims);
}

// Without a communicator, for a file of this process alone.
inline Id file_access(MPI_Comm ranks = MPI_COMM_NULL) {
  Id access = H5Pcreate(H5P_FILE_ACCESS);
  if (ranks != MPI_COMM_NULL) OK(H5Pset_fapl_mpio(access, ranks, MPI_INFO_NULL));
  return access;
}

inline Id without_connector(Id access = file_access()) {
  OK(H5Pset_vol(access, H5VL_NATIVE, nullptr));
  return access;
}

inline Id transfer(bool collective) {
  Id properties = H5Pcreate(H5P_DATASET_XFER);
  if (collective) OK(H5Pset_dxpl_mpio(properties, H5FD_MPIO_COLLECTIVE));
  return properties;
}

inline constexpr H5Z_filter_t kFilter = 51267;

inline bool has_filter(hid_t dataset) {
  const Id properties = H5Dget_create_plist(dataset);
  return H5Pget_nfilters(properties) > 0 &&
         H5Pget_filter2(properties, 0, nullptr, nullptr, nullptr, 0, nullptr, nullptr) == kFilter;
}

}  // namespace support
