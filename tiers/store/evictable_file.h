// The files that give up their room to any other, the coldest first: those of the read cache. Their header has their
// heat.
#pragma once

#include "tiers/fs/storage.h"
#include "tiers/store/owner.h"

namespace hcompress::tiers {

// Of this user's, who can evict no other's.
inline std::string evictable_prefix() { return user_prefix("hot"); }
inline bool is_evictable(const Entry& entry, std::string_view prefix = evictable_prefix()) {
  return entry.is_ours && entry.name.starts_with(prefix);
}

// How often the hottest data in a file has been read, and when last.
struct Use {
  double reads = 0;
  int64_t time = 0;  // seconds since 1970

  static Use now(double reads);
  // The reads, halved for every six hours since.
  double heat() const;
};

// Throws as File does.
class EvictableFile {
 public:
  static constexpr uint64_t kHeaderSize = 32;

  EvictableFile(std::unique_ptr<File> file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  File& file() const { return *file_; }
  const std::string& name() const { return name_; }
  // No reads, if it is damaged or unfinished.
  Use read_use() const;
  void write_use(const Use& use) const;
  // Depends on the name up to its last dash, so that a file is of no use under another's.
  uint64_t checksum(ByteView bytes) const;

 private:
  std::unique_ptr<File> file_;
  std::string name_;
};

}  // namespace hcompress::tiers
