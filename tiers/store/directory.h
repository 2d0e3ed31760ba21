// A tier's directory, and its capacity, which all the processes that use it share.
//
// The sizes of the files are the only record of who holds what. A process grows its file, then adds up the directory,
// and shrinks again if the sum is too large. So nobody waits for a lock, and no crash leaves a ledger wrong.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "tiers/fs/storage.h"
#include "tiers/store/owner.h"

namespace hcompress::tiers {

inline constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();

// A file that is removed with this object, or after a crash by the next process, unless its owner has a journal
// beside it.
class ScratchFile {
 public:
  ScratchFile(Storage& storage, const std::string& directory, Owner owner = kNobody);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  File* operator->() const { return file_.get(); }
  File& operator*() const { return *file_; }
  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  void resize(uint64_t size);
  // Syncs the file and gives it a name under which it stays.
  void keep_as(const std::string& path);
  void keep() { is_kept_ = true; }
  bool is_kept() const { return is_kept_; }

 private:
  Storage& storage_;
  std::string path_;
  std::unique_ptr<File> file_;
  uint64_t size_ = 0;
  bool is_kept_ = false;
};

// Removes the scratch files that dead processes of this host left without a journal, from `entries` too.
void remove_abandoned(Storage& storage, const std::string& directory, std::vector<Entry>& entries);

// Not thread-safe. Throws as Storage does.
class Directory {
 public:
  Directory(Storage& storage, std::string path, uint64_t capacity);

  void make();
  // What no process holds and the file system can still take, as of some milliseconds ago.
  uint64_t unclaimed();
  std::unique_ptr<ScratchFile> new_file(Owner owner = kNobody);
  // Grows the file by at least `least` bytes, and up to `most`, if the capacity allows.
  bool claim(ScratchFile& file, uint64_t least, uint64_t most);
  // To be called when a file of this process has shrunk or gone.
  void give_back(uint64_t bytes);
  void forget_survey() { next_survey_ = {}; }

  // Files that outlive their process. They are told apart from those of other users, and count against the capacity.
  std::string kept_path(const std::string& name) const;
  std::vector<Entry> list_kept(const std::string& prefix) const;

 private:
  using Clock = std::chrono::steady_clock;

  void survey();
  void evict_hot_replicas(uint64_t new_bytes);

  Storage& storage_;
  std::string path_;
  uint64_t capacity_;
  bool made_ = false;
  uint64_t claimed_ = 0;
  uint64_t free_space_ = 0;
  uint64_t hot_bytes_ = 0;  // this user's hot replicas, which the two above count as free
  Clock::time_point next_survey_;
  Clock::time_point next_sweep_;
};

}  // namespace hcompress::tiers
