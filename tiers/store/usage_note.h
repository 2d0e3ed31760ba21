// A file in a tier that says how full it is, so that claiming room need not list it.
//
// It is only a cache of the files' sizes. Whoever claims room adds that to it, under its lock. Whoever frees room, or
// claims it in another way, removes it, and the next claim lists the directory and writes a new one.
#pragma once

#include <chrono>

#include "tiers/fs/storage.h"

namespace hcompress::tiers {

struct Usage {
  uint64_t used = 0;
  uint64_t evictable = 0;  // of that
  // Since the epoch. A lock that other hosts do not see, or a file that a user removes, misleads no longer than this.
  std::chrono::nanoseconds expires{};
};

// A note that cannot be read or written is as good as none, so nothing here throws for that.
class UsageNote {
 public:
  static constexpr uint64_t kSize = sizeof(Usage) + sizeof(uint64_t);

  // Locks it until this goes, and makes an empty one if there is none.
  UsageNote(Storage& storage, const std::string& directory);

  // Without the lock. One that has expired `is_there` too.
  static std::optional<Usage> peek(Storage& storage, const std::string& directory, bool& is_there);
  static void remove(Storage& storage, const std::string& directory) noexcept;
  // Of all users' notes. They are kept only while there is room for them, and are not counted.
  static constexpr std::string_view prefix() { return "hcompress-v1-usage-"; }

  // Whether this is still the note that others find.
  bool is_held() const;
  bool is_new() const { return is_new_; }
  std::optional<Usage> read() const;
  bool write(const Usage& usage);

 private:
  std::unique_ptr<File> file_;
  bool is_new_ = false;
};

}  // namespace hcompress::tiers
