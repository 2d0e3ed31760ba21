// Writes to a file that are not in it yet, the newest on top.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "config/fork.h"
#include "tiers/fs/storage.h"

namespace hcompress::engine {

// Not thread-safe.
class HeldWrites {
 public:
  struct Run {
    uint64_t address = 0;
    uint64_t size = 0;
    bool is_raw = false;  // all of it is a dataset's data
  };

  // What does not fit in memory goes to a file without a name in `directory`.
  HeldWrites(tiers::Storage& storage, std::string directory) : storage_(storage), directory_(std::move(directory)) {}

  bool empty() const { return extents_.empty(); }
  uint64_t memory() const { return memory_; }
  bool overlaps(uint64_t address, uint64_t size) const;
  // Puts the bytes that are held for that range into `out`, and leaves the others.
  void overlay(uint64_t address, MutableBytes out) const;
  // By address, and of 1 MiB at most. A run takes in gaps of up to `gap` bytes.
  std::vector<Run> runs(uint64_t gap) const;

  // Throws std::system_error, and changes nothing, if it can hold no more.
  void add(uint64_t address, ByteView bytes, bool is_raw);
  void erase(uint64_t address, uint64_t size);
  void clear();

 private:
  struct Extent {
    uint64_t size = 0;
    bool is_raw = false;
    Buffer bytes;  // empty if they were spilled
    uint64_t spilled_at = 0;
  };
  using Extents = std::map<uint64_t, Extent>;

  Extents::const_iterator first_ending_after(uint64_t address) const;
  uint64_t spill(ByteView bytes);
  void split_at(uint64_t address);

  tiers::Storage& storage_;
  const std::string directory_;
  Extents extents_;
  uint64_t memory_ = 0;
  std::unique_ptr<tiers::File> spill_file_;
  uint64_t spilled_bytes_ = 0;
  config::ForkMark spill_mark_;
};

}  // namespace hcompress::engine
