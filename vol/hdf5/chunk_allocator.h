// Puts stored chunks into a native file in two steps: HDF5 reserves room and indexes it, then the bytes fill it. Under
// MPI every rank reserves every chunk, so that their metadata agree, and fills only its own.
#pragma once

#include <optional>

#include "vol/hdf5/native.h"

namespace hcompress::vol {

class ChunkAllocator {
 public:
  // With any driver but HDF5's default and MPI-IO, the two steps cannot be taken apart.
  ChunkAllocator() = default;
  ChunkAllocator(void* file, hid_t access_properties);

  bool is_one_file() const { return driver_ != nullptr; }
  // A page buffer keeps small chunks from the driver.
  bool can_reserve() const { return driver_ != nullptr && !has_page_buffer_; }
  // Also after HDF5 has closed the file and freed the driver, which is when an MPI file's last commit is made.
  uint64_t user_block() const { return user_block_; }
  // Of the file as HDF5 has it in memory, and so the same on every rank. 0 where the driver is unknown.
  uint64_t size() const { return driver_ != nullptr ? driver_->cls->get_eoa(driver_, H5FD_MEM_DEFAULT) : 0; }
  void set_size(uint64_t size) const;
  H5FD_t* driver() const { return driver_; }
  // The default driver's own.
  int descriptor() const { return load<int>(driver_ + 1); }

  enum class Reading : uint8_t { all, unless_marked, head, nothing };
  struct Found {
    StoredChunk chunk;  // of its full size, however much was read
    std::optional<haddr_t> address;
  };
  // Reads all of it, and gives no address, where the driver is unknown.
  Found read(void* dataset, const Coords& origin, Reading reading) const;
  // HDF5 leaves a chunk that keeps its size in its place, and with its filter mask. Whether that could then be wrong.
  bool would_keep_mask(void* dataset, const Coords& origin, size_t size, size_t raw_size) const;
  // Only with is_one_file(). Never collective.
  void read_bytes(haddr_t address, MutableBytes out) const;

  // Takes HDF5's place in freeing a chunk's old room and finding its new one, as far as HDF5 asks the driver.
  struct Steering {
    std::optional<uint64_t> old_end;  // with any free room that follows it
    std::function<uint64_t(uint64_t end)> allocate;
    uint64_t freed_size = 0;  // what ends at `old_end` and is now ours
  };
  // Where to fill; nothing if HDF5 has stored `bytes` itself, as a page buffer does. Only their size matters otherwise.
  std::optional<haddr_t> reserve(void* dataset, const Coords& origin, ByteView bytes, FilterMask skipped = 0,
                                 Steering* steering = nullptr) const;
  // Both steps. Unlike a failed H5Dwrite_chunk, which has already freed the old chunk, a failed fill can be repeated.
  void write(void* dataset, const Coords& origin, ByteView bytes, size_t raw_size) const;

 private:
  H5FD_t* driver_ = nullptr;
  uint64_t user_block_ = 0;
  bool has_page_buffer_ = false;
};

unsigned long driver_features(hid_t access_properties);
bool asks_for_alignment(hid_t access_properties);
// Under these, HDF5 pools no small data: each chunk's room comes from the driver, and is packed whatever the alignment.
Id with_packed_chunks(hid_t access_properties);

}  // namespace hcompress::vol
