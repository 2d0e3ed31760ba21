// Puts stored chunks into a native file in two steps: HDF5 reserves room and indexes it, then the bytes fill it. Under
// MPI every rank reserves every chunk, so that their metadata agree, and fills only its own.
#pragma once

#include <optional>

#include "vol/native.h"

namespace hcompress::vol {

class ChunkSpace {
 public:
  // With any driver but HDF5's default and MPI-IO, the two steps cannot be taken apart.
  ChunkSpace() = default;
  ChunkSpace(void* file, hid_t access_properties);

  bool can_reserve() const { return driver_ != nullptr; }

  // Where to fill; nothing if HDF5 has stored `bytes` itself, as a page buffer does. Only their size matters otherwise.
  std::optional<haddr_t> reserve(void* dataset, const Coords& origin, ByteView bytes, size_t raw_size) const;
  void fill(haddr_t address, ByteView bytes) const;
  // Both steps. Unlike a failed H5Dwrite_chunk, which has already freed the old chunk, a failed fill can be repeated.
  void write(void* dataset, const Coords& origin, ByteView bytes, size_t raw_size) const;

 private:
  std::optional<haddr_t> reserve_once(void* dataset, const Coords& origin, ByteView bytes) const;

  H5FD_t* driver_ = nullptr;
};

unsigned long driver_features(hid_t access_properties);

}  // namespace hcompress::vol
