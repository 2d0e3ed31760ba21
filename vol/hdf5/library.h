// The HDF5 library that is calling. The connector links none, and a process may hold several.
#pragma once

#include <hdf5.h>

#include <exception>
#include <optional>
#include <string>
#include <utility>

#include "filter/host.h"

namespace hcompress::vol {

// clang-format off
#define HCOMPRESS_HDF5_FUNCTIONS(X)                                                                                   \
  X(H5atclose) X(H5allocate_memory)                                                                                   \
  X(H5Dchunk_iter) X(H5Dcreate_anon) X(H5Dget_create_plist) X(H5Dget_space) X(H5Dget_type) X(H5Dread) X(H5Dwrite)     \
  X(H5Fopen) X(H5Oopen_by_token) X(H5Ovisit3) X(H5Pget_page_buffer_size) X(H5Pset_fapl_sec2) X(H5Tencode)             \
  X(H5Eget_num) X(H5Pget_alignment) X(H5Pget_copy_object) X(H5Pget_file_space_page_size)                             \
  X(H5Pget_file_space_strategy) X(H5Pget_libver_bounds) X(H5Pset_small_data_block_size)           \
  X(H5VLobject) X(H5Pget_small_data_block_size)                                                                                                       \
  X(H5Eauto_is_v2) X(H5Eclear2) X(H5Eget_auto2) X(H5Epush2) X(H5Eset_auto2) X(H5Ewalk2) \
  X(H5Eget_current_stack) X(H5Eset_current_stack)                               \
  X(H5FDregister) X(H5Pset_driver) X(H5Tcommitted) \
  X(H5Fcreate) X(H5FDdriver_query) X(H5FDread) X(H5FDwrite) X(H5Idec_ref)                                             \
  X(H5Pcopy) X(H5Pcreate) X(H5Pfill_value_defined) X(H5Pget_alloc_time) X(H5Pget_chunk) X(H5Pget_chunk_cache)         \
  X(H5Pget_chunk_opts) X(H5Pget_data_transform) X(H5Pget_driver) X(H5Pget_external_count) X(H5Pget_fill_time)         \
  X(H5Pget_fill_value) X(H5Pget_filter2) X(H5Pget_layout) X(H5Pget_nfilters) X(H5Pget_vol_info) X(H5Premove_filter)   \
  X(H5Pset_alloc_time) X(H5Pset_chunk) X(H5Pset_data_transform) X(H5Pset_fapl_core) X(H5Pset_filter)                  \
  X(H5Pset_layout) X(H5Pset_vol)                                                                                      \
  X(H5Screate_simple) X(H5Sget_select_bounds) X(H5Sget_select_npoints) X(H5Sget_select_type)                          \
  X(H5Sget_simple_extent_dims) X(H5Ssel_iter_create) X(H5Ssel_iter_get_seq_list)      \
  X(H5Sselect_valid)                                                                                                  \
  X(H5Tconvert) X(H5Tdetect_class) X(H5Tequal) X(H5Tget_class)                       \
  X(H5Tget_member_name) X(H5Tget_member_type) X(H5Tget_nmembers) X(H5Tget_size) X(H5Tget_super)                       \
  X(H5Tis_variable_str) X(H5free_memory) X(H5Tget_member_offset)                                                      \
  X(H5VLget_connector_id_by_value) X(H5VLintrospect_get_conn_cls) X(H5Zfilter_avail)

// Their values change when a program closes the library and opens it again.
#define HCOMPRESS_HDF5_CONSTANTS(X)                                                                                   \
  X(H5E_CANTOPERATE_g) X(H5E_ERR_CLS_g) X(H5E_VOL_g)                                                                  \
  X(H5P_CLS_DATASET_XFER_ID_g) X(H5P_CLS_FILE_ACCESS_ID_g) X(H5P_LST_DATASET_XFER_ID_g)                              \
  X(H5P_LST_LINK_ACCESS_ID_g) X(H5P_LST_LINK_CREATE_ID_g) X(H5P_LST_DATASET_CREATE_ID_g)                              \
  X(H5T_IEEE_F32LE_g) X(H5T_IEEE_F64LE_g) X(H5T_STD_I16LE_g) X(H5T_STD_I32LE_g) X(H5T_STD_I64LE_g)                    \
  X(H5T_STD_U8LE_g) X(H5T_STD_U16LE_g) X(H5T_STD_U32LE_g) X(H5T_STD_U64LE_g)
// clang-format on

class Hdf5 {
 public:
  // Throws unless the library at `code_address` is one that the connector serves.
  static const Hdf5& containing(const void* code_address);

#define HCOMPRESS_DECLARE(name) decltype(&::name) name;
  HCOMPRESS_HDF5_FUNCTIONS(HCOMPRESS_DECLARE)
  HCOMPRESS_HDF5_CONSTANTS(HCOMPRESS_DECLARE)
#undef HCOMPRESS_DECLARE

  // For the functions that only some builds have; null if absent.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(host_.find(name));
  }

  // The connector hands out the native connector's own objects, and calls its callbacks directly.
  const H5VL_class_t& native() const;
  hid_t default_transfer() const { return *H5P_LST_DATASET_XFER_ID_g; }
  const filter::Host& host() const { return host_; }
  bool is_version_2() const { return open_context_ != nullptr; }

 private:
  friend class FreshContext;
  explicit Hdf5(const filter::Host& host);

  const filter::Host& host_;
  mutable const H5VL_class_t* native_ = nullptr;
  herr_t (*start_state_)() = nullptr;
  herr_t (*finish_state_)() = nullptr;
  herr_t (*open_context_)(void**) = nullptr;
  herr_t (*close_context_)(void*) = nullptr;
};

// The library whose callback this thread is in. Workers have none.
const Hdf5& h5();

class CalledBy {
 public:
  explicit CalledBy(const Hdf5& library);
  CalledBy(const CalledBy&) = delete;
  CalledBy& operator=(const CalledBy&) = delete;
  ~CalledBy();

 private:
  const Hdf5* outer_;
};

// The file flags; HDF5's own macros call into the library.
inline constexpr unsigned kReadWrite = 0x01;
inline constexpr unsigned kTruncate = 0x02;
inline constexpr unsigned kSwmr = 0x20 | 0x40;

// The innermost message on HDF5's error stack, which this clears.
std::string take_error();
[[noreturn]] void throw_error(const char* action);
void push_error(const char* message) noexcept;

template <typename Result>
Result check(Result result, const char* action) {
  if (result < 0) [[unlikely]] {
    throw_error(action);
  }
  return result;
}

class Id {
 public:
  Id() = default;
  Id(hid_t id, const char* action) : id_(check(id, action)) {}
  Id(Id&& other) noexcept : id_(other.release()) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (id_ >= 0) h5().H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  bool valid() const { return id_ >= 0; }
  // Closing clears the error stack, and with it the reason for a failure that is about to be returned.
  void close_keeping_errors();
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

// Keeps the error stack from the calls that are made meanwhile, which would clear it.
class KeptErrors {
 public:
  KeptErrors();
  KeptErrors(const KeptErrors&) = delete;
  KeptErrors& operator=(const KeptErrors&) = delete;
  ~KeptErrors();

 private:
  hid_t errors_;
};

// For a call whose failure is an answer: neither the program's error handler nor its error stack sees it.
class ExpectedErrors {
 public:
  ExpectedErrors();
  ExpectedErrors(const ExpectedErrors&) = delete;
  ExpectedErrors& operator=(const ExpectedErrors&) = delete;
  ~ExpectedErrors();

 private:
  using OldHandler = herr_t (*)(void*);
  H5E_auto2_t handler_ = nullptr;
  OldHandler old_handler_ = nullptr;
  void* handler_data_ = nullptr;
};

// An exception that the program threw from a callback of its own, through HDF5. It goes on to the program.
struct ProgramsException {
  std::exception_ptr thrown;
};

// For a native call that may call the program back.
template <typename Call>
auto calling_back(const Call& call) try {
  return call();
} catch (...) {
  // Without one, the thread is being cancelled.
  if (std::exception_ptr thrown = std::current_exception()) throw ProgramsException{std::move(thrown)};
  throw;
}

// Keeps the connector's own I/O apart from the program's transfer properties, which may say "collective", and from
// the errors of its earlier calls.
class FreshContext {
 public:
  FreshContext();
  FreshContext(const FreshContext&) = delete;
  FreshContext& operator=(const FreshContext&) = delete;
  ~FreshContext();

 private:
  void* context_ = nullptr;
};

}  // namespace hcompress::vol
