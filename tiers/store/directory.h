// A tier's directory, and its capacity, which all the processes that use it share.
//
// The sizes of the files are the only record of who holds what. A process grows its file, then adds up the directory,
// and shrinks again if the sum is too large. So no crash leaves an account wrong. While
// there is room to spare, a UsageNote stands in for the sum.
#pragma once

#include <chrono>
#include <limits>

#include "tiers/store/evictable_file.h"
#include "tiers/store/usage_note.h"

namespace hcompress::tiers {

inline constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();
// In place of a number of reads: the claim may evict any evictable file.
inline constexpr double kHottest = std::numeric_limits<double>::infinity();

// The pause that keeps recurring work, which began at `start`, to a fiftieth of the time.
std::chrono::nanoseconds pause_after(std::chrono::steady_clock::time_point start, std::chrono::nanoseconds least);

// A new file that is removed with this object. After a crash, the next process removes one that has a scratch name,
// unless its owner has a journal beside it.
class ScratchFile {
 public:
  ScratchFile(Storage& storage, std::string path)
      : storage_(storage), path_(std::move(path)), file_(storage.create(path_)) {}
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  File* operator->() const { return file_.get(); }
  File& operator*() const { return *file_; }
  const std::string& path() const { return path_; }
  void rename(const std::string& path);
  void keep() { is_kept_ = true; }
  bool is_kept() const { return is_kept_; }

 private:
  Storage& storage_;
  std::string path_;
  std::unique_ptr<File> file_;
  bool is_kept_ = false;
};

// Removes the scratch files that dead processes of this host left without a journal, from `entries` too.
void remove_abandoned(Storage& storage, const std::string& directory, std::vector<Entry>& entries);

// Not thread-safe. Throws as Storage does.
class Directory {
 public:
  // Who claims room for an evictable file.
  struct Evictable {
    double reads = 0;  // of its data, which displaces files that are less than half as hot
    std::string_view name;
  };

  Directory(Storage& storage, std::string path, uint64_t capacity)
      : storage_(storage), path_(std::move(path)), capacity_(capacity) {}

  void make();
  // What is free or can be evicted, up to `wanted`, as of some milliseconds ago, or of a second ago while that is much.
  uint64_t room(uint64_t wanted, std::optional<Evictable> evictable = {});
  // Grows a file of `size` bytes by at least `least` and up to `most`, if there is room. Gives by how many.
  uint64_t claim(File& file, uint64_t size, uint64_t least, uint64_t most, std::optional<Evictable> evictable = {});
  // Likewise for a segment, whose process is sure to call one of the next two when it has done with it.
  uint64_t claim_by_note(File& file, uint64_t size, uint64_t least, uint64_t most);
  // To be called when a file of this process has shrunk or gone.
  void give_back(uint64_t bytes);
  void forget_survey();
  // To be called before an evictable file is made.
  void limit_evictable_files();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kLeastPause{10};
  struct Candidate : Entry {
    double heat = 0;
  };

  void refresh(bool needs_evictable);
  Clock::duration grace() const;
  void renew(UsageNote& note);
  void take_from_note(const Usage& usage);
  void survey();
  uint64_t keep_what_fits(File& file, uint64_t size, uint64_t least, uint64_t wanted,
                          std::optional<Evictable> evictable);
  const std::vector<Candidate>& coldest_first();
  uint64_t shortage(uint64_t to_claim, uint64_t to_write, double reads) const;
  uint64_t displace(uint64_t bytes, const Evictable& claimant, bool should_evict = false);
  void evict(const Entry& entry);

  Storage& storage_;
  std::string path_;
  uint64_t capacity_;
  bool made_ = false;
  bool is_listed_ = false;  // or else the sums are a note's
  bool has_other_users_ = false;
  bool may_miss_claims_ = false;  // of the note: another user's, or those of a host that does not see its lock
  uint64_t used_ = 0;
  uint64_t free_space_ = 0;
  uint64_t evictable_bytes_ = 0;
  std::vector<Candidate> evictable_;
  bool has_heats_ = false;  // read only once the directory is full
  Clock::time_point next_survey_;
  Clock::duration pause_ = kLeastPause;
  Clock::time_point next_sweep_;
};

}  // namespace hcompress::tiers
