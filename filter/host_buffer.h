// Memory that HDF5 will own, in the place of the chunk that it handed to the filter.
#pragma once

#include "codecs/base/bytes.h"

#ifdef _WIN32
#include <hdf5.h>

#include "filter/host.h"
#endif

namespace hcompress::filter {

#ifdef _WIN32
// Each DLL may have a C runtime, and so a heap, of its own.
class HostBuffer {
 public:
  HostBuffer(const void* caller, size_t size) : HostBuffer(Host::containing(caller), size) {}

  MutableBytes bytes() { return {static_cast<uint8_t*>(memory_.get()), size_}; }
  void replace(void** buffer, size_t* capacity) && {
    *capacity = size_;
    memory_.reset(std::exchange(*buffer, memory_.release()));
  }

 private:
  HostBuffer(const Host& host, size_t size)
      : memory_(nullptr, HCOMPRESS_HOST_FUNCTION(host, H5free_memory)), size_(size) {
    memory_.reset(HCOMPRESS_HOST_FUNCTION(host, H5allocate_memory)(std::max<size_t>(size, 1), false));
    if (!memory_) throw std::bad_alloc();
  }

  std::unique_ptr<void, decltype(&H5free_memory)> memory_;
  size_t size_;
};
#else
// A process has one malloc, so this serves also a host that exports none of HDF5's functions.
class HostBuffer {
 public:
  HostBuffer(const void* /*caller*/, size_t size) : memory_(size) {}

  MutableBytes bytes() { return memory_; }
  void replace(void** buffer, size_t* capacity) && {
    *capacity = memory_.size();
    std::free(std::exchange(*buffer, memory_.release()));
  }

 private:
  Buffer memory_;
};
#endif

}  // namespace hcompress::filter
