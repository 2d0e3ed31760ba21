// Tells a staged file that was deleted or replaced, whose data may go, from one that has only moved.
//
// While a closed file waits for `hcompress drain`, it has a second name in a hidden directory beside it, and each host
// with some of its data has an empty file there. A file with no other name left was deleted, unless it was copied
// first, as by a move to another file system. Its access time shows that, or for a clone its shared blocks. Where
// the file system keeps no access times, nothing is watched.
//
// `beside` is the path of any file in the directory. All this only saves room, so failures are merely logged.
#pragma once

#include "tiers/fs/storage.h"

namespace hcompress::tiers {

// Once on each host, and on one of them with `makes_link`.
void watch_file(const std::string& path, const Identity& identity, bool makes_link) noexcept;
// This host has none of its data any more; or with `is_complete`, no host has.
void stop_watching(const std::string& beside, uint64_t inode, bool is_complete = false) noexcept;
bool has_watched_files(const std::string& beside);

// Those that nothing can have copied.
std::vector<Identity> deleted_files(const std::string& beside);

// Reads of a watched file by hcompress itself, while this lives, are not taken for a copy.
class KeepsUnread {
 public:
  explicit KeepsUnread(std::string path);
  KeepsUnread(const KeepsUnread&) = delete;
  KeepsUnread& operator=(const KeepsUnread&) = delete;
  ~KeepsUnread();

 private:
  std::string path_;
  std::optional<Identity> unread_;
};

}  // namespace hcompress::tiers
