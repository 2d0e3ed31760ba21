// The callback of the read-only HDF5 plugin.
#include <stdexcept>

#include "decoder/hcompress_decoder.h"
#include "filter/callbacks.h"
#include "filter/chunk_size.h"
#include "filter/error_stack.h"
#include "filter/host_buffer.h"

size_t hcompress_filter_apply(unsigned flags, size_t count, const unsigned* values, size_t size, size_t* capacity,
                              void** buffer) {
  using namespace hcompress;
  const void* const caller = __builtin_return_address(0);
  try {
    if ((flags & H5Z_FLAG_REVERSE) == 0) throw std::runtime_error("this plugin only reads: install hcompress to write");
    filter::HostBuffer out(caller, filter::fitting_size({static_cast<const uint8_t*>(*buffer), size}, {values, count}));
    hcompress_decoder_error error{};
    if (hcompress_decoder_decode(*buffer, size, out.bytes().data(), out.bytes().size(), &error) != 0)
      throw std::runtime_error(error.message);
    std::move(out).replace(buffer, capacity);
    return *capacity;
  } catch (...) {
    filter::push_error(caller, "filter");
    return 0;
  }
}
