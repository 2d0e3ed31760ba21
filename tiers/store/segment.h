// A file that holds many blocks, and which parts of it are free.
#pragma once

#include "tiers/store/directory.h"
#include "tiers/store/free_extents.h"

namespace hcompress::tiers {

// Not thread-safe, but for reading and writing file().
class Segment {
 public:
  Segment(std::unique_ptr<ScratchFile> file, Owner owner) : owner(owner), file_(std::move(file)) {}

  ScratchFile& file() const { return *file_; }
  uint64_t used() const { return end_ - holes_.bytes(); }
  // Where the last block ends; the file is free from there on.
  uint64_t end() const { return end_; }

  // The offset of `size` free bytes, above 0, if the file has them as it is.
  std::optional<uint64_t> allocate(uint64_t size);
  void free(uint64_t offset, uint64_t size);
  // Cuts the file off at end().
  void trim();

  const Owner owner;
  uint64_t claimed = 0;  // the size of the file
  bool sealed = false;   // takes no more blocks, since its tier failed or it was handed over

 private:
  std::unique_ptr<ScratchFile> file_;
  uint64_t end_ = 0;
  FreeExtents holes_;
};

}  // namespace hcompress::tiers
