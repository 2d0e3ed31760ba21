#include "filter/error_stack.h"

#include <hdf5.h>

#include <new>

#include "filter/host.h"

namespace hcompress::filter {
namespace {

// Valid for as long as the exception is being handled.
const char* cause_of_exception() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "unknown error";
  }
}

}  // namespace

void push_error(const void* caller, const char* callback) noexcept {
  const char* const cause = cause_of_exception();
  try {
    const Host& host = Host::containing(caller);
    const auto id = [&host](const char* name) { return *static_cast<const hid_t*>(host.require(name)); };
    const hid_t error_class = id("H5E_ERR_CLS_g");
    const hid_t major = id("H5E_PLINE_g");
    const hid_t minor = id("H5E_CANTFILTER_g");
    const auto push = HCOMPRESS_HOST_FUNCTION(host, H5Epush2);
    const auto restore = HCOMPRESS_HOST_FUNCTION(host, H5Eset_current_stack);
    // Recent versions ignore pushes to the current stack while a filter runs, but do let it be replaced.
    const hid_t stack = HCOMPRESS_HOST_FUNCTION(host, H5Eget_current_stack)();
    if (stack < 0) return;
    push(stack, "hcompress", callback, 0, error_class, major, minor, "hcompress: %s", cause);
    // This also closes the copy.
    restore(stack);
  } catch (...) {
    return;  // with no error stack within reach, HDF5's own message is all there is
  }
}

}  // namespace hcompress::filter
