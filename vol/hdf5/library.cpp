#include "vol/hdf5/library.h"

#include <map>
#include <mutex>
#include <stdexcept>

namespace hcompress::vol {
namespace {

thread_local const Hdf5* calling_library = nullptr;

}  // namespace

const Hdf5& Hdf5::containing(const void* code_address) {
  static auto& mutex = *new std::mutex;
  static auto& libraries = *new std::map<const filter::Host*, const Hdf5*>;
  const filter::Host& host = filter::Host::containing(code_address);
  const std::lock_guard lock(mutex);
  const Hdf5*& library = libraries[&host];
  if (library == nullptr) library = new Hdf5(host);
  return *library;
}

Hdf5::Hdf5(const filter::Host& host) : host_(host) {
  const auto bind = [&host]<typename Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(host.require(name));
  };
  // HDF5 may be trying its plugins after a failed open, whose cause the program is yet to read.
  bind(H5Eget_current_stack, "H5Eget_current_stack");
  bind(H5Eset_current_stack, "H5Eset_current_stack");
  const hid_t errors = H5Eget_current_stack();
  const auto [major, minor, release] = host.version();
  if (errors >= 0) H5Eset_current_stack(errors);
  if (major > 2 || (major == 1 && minor < 14)) {
    throw std::runtime_error("the connector needs HDF5 1.14 or 2.x, and this program uses " + std::to_string(major) +
                             "." + std::to_string(minor) + "." + std::to_string(release));
  }
#define HCOMPRESS_BIND(name) bind(name, #name);
  HCOMPRESS_HDF5_FUNCTIONS(HCOMPRESS_BIND)
  HCOMPRESS_HDF5_CONSTANTS(HCOMPRESS_BIND)
#undef HCOMPRESS_BIND
  if (major == 2) {
    bind(open_context_, "H5VLopen_lib_context");
    bind(close_context_, "H5VLclose_lib_context");
  } else {
    bind(start_state_, "H5VLstart_lib_state");
    bind(finish_state_, "H5VLfinish_lib_state");
  }
}

const H5VL_class_t& Hdf5::native() const {
  if (native_ == nullptr) [[unlikely]] {
    const Id connector(H5VLget_connector_id_by_value(H5_VOL_NATIVE), "find the native connector");
    int any_object = 0;  // required, and never looked at
    check(H5VLintrospect_get_conn_cls(&any_object, connector, H5VL_GET_CONN_LVL_TERM, &native_),
          "find the native connector");
  }
  return *native_;
}

const Hdf5& h5() { return *calling_library; }

CalledBy::CalledBy(const Hdf5& library) : outer_(std::exchange(calling_library, &library)) {}

CalledBy::~CalledBy() { calling_library = outer_; }

std::string take_error() {
  char innermost[1024] = "no cause was given";
  const auto copy_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) {
      std::snprintf(static_cast<char*>(text), sizeof innermost, "%s", error->desc);
    }
    return 0;
  };
  h5().H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, copy_first, innermost);
  h5().H5Eclear2(H5E_DEFAULT);
  return innermost;
}

void throw_error(const char* action) {
  throw std::runtime_error(std::string("cannot ") + action + ": " + take_error());
}

void push_error(const char* message) noexcept {
  const Hdf5& library = h5();
  library.H5Epush2(H5E_DEFAULT, "hcompress", "connector", 0, *library.H5E_ERR_CLS_g, *library.H5E_VOL_g,
                   *library.H5E_CANTOPERATE_g, "hcompress: %s", message);
}

void Id::close_keeping_errors() {
  if (!valid()) return;
  const KeptErrors kept;
  h5().H5Idec_ref(release());
}

KeptErrors::KeptErrors() : errors_(h5().H5Eget_current_stack()) {}

KeptErrors::~KeptErrors() {
  if (errors_ >= 0) h5().H5Eset_current_stack(errors_);
}

ExpectedErrors::ExpectedErrors() {
  unsigned is_current = 1;
  h5().H5Eauto_is_v2(H5E_DEFAULT, &is_current);
  if (is_current != 0) {
    h5().H5Eget_auto2(H5E_DEFAULT, &handler_, &handler_data_);
  } else if (auto* get = h5().find<herr_t(OldHandler*, void**)>("H5Eget_auto1")) {
    get(&old_handler_, &handler_data_);
  }
  if (handler_ != nullptr || old_handler_ != nullptr) h5().H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

ExpectedErrors::~ExpectedErrors() {
  h5().H5Eclear2(H5E_DEFAULT);
  if (handler_ != nullptr) h5().H5Eset_auto2(H5E_DEFAULT, handler_, handler_data_);
  if (old_handler_ != nullptr) h5().find<herr_t(OldHandler, void*)>("H5Eset_auto1")(old_handler_, handler_data_);
}

FreshContext::FreshContext() {
  h5().H5Eclear2(H5E_DEFAULT);
  check(h5().is_version_2() ? h5().open_context_(&context_) : h5().start_state_(), "open a library context");
}

FreshContext::~FreshContext() {
  if (h5().is_version_2()) {
    h5().close_context_(context_);
  } else {
    h5().finish_state_();
  }
}

}  // namespace hcompress::vol
