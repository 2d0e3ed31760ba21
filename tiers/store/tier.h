// One process's use of one directory: for staged blocks, journals, named buffers and the read cache.
#pragma once

#include <functional>
#include <list>

#include "config/config.h"
#include "config/fork.h"
#include "tiers/redis/redis_storage.h"
#include "tiers/store/monitor.h"
#include "tiers/store/segment.h"

namespace hcompress::tiers {

class Tier;

// Owns some bytes in a tier, and frees them when it is destroyed in the process that wrote them.
class Block {
 public:
  size_t size() const { return extent().size; }
  // Fills `out`, of size() bytes, or throws std::runtime_error naming the tier. Any thread may call it.
  void read(MutableBytes out) const;

  const std::shared_ptr<Tier>& tier() const { return extent().tier; }
  // Lasts as long as this block.
  const ScratchFile& file() const { return segment_->file(); }
  uint64_t offset() const { return extent().offset; }
  uint64_t stored_checksum() const { return checksum_; }

 private:
  friend class Tier;
  struct Extent {
    std::shared_ptr<Tier> tier;
    uint64_t offset;
    size_t size;

    // Frees it.
    void operator()(Segment* segment) const noexcept;
  };

  Block(Segment& segment, Extent extent) : segment_(&segment, std::move(extent)) {}
  const Extent& extent() const { return segment_.get_deleter(); }

  std::unique_ptr<Segment, Extent> segment_;
  uint64_t checksum_ = 0;
};

// Bytes a second. Writing to new pages of memory is hardly ever slower.
inline constexpr double kCopyingBandwidth = 500e6;

struct Status {
  bool available = false;
  uint64_t free = 0;                // for one owner, given what all processes hold
  uint64_t queued_bytes = 0;        // that this process is writing now
  std::optional<double> bandwidth;  // none until it is stated or measured
};

// Any thread may call any member, but a forked child must make its own. A tier that fails says so once in the log, and
// takes nothing for a while.
class Tier : public std::enable_shared_from_this<Tier> {
 public:
  // Must come from make_process_owned, since destroying it removes its files. The directory is made when it is first
  // needed.
  Tier(const config::Tier& settings, int rank, Storage& storage = default_storage());

  const config::Tier& settings() const { return settings_; }
  const std::string& path() const { return path_; }
  Status status(Owner owner = kNobody);
  // Whether its I/O is mostly waiting, and not copying memory.
  bool is_slow();
  std::optional<double> usual_bandwidth();
  // Why the tier last failed; empty if it never has.
  std::string last_failure();

  // Nothing if the tier is full or failing. `bytes` must not be empty.
  std::optional<Block> write(ByteView bytes, Owner owner = kNobody);
  // The owner's files stay when their blocks are destroyed, for whoever reads its journal.
  void hand_over(Owner owner);
  // For an error on one of the tier's files.
  void fail(const std::exception& error, std::string_view consequence = "passing over");

  // Files by name, which outlive the process. These throw as Storage does; an absent directory holds none.
  std::vector<Entry> list(const std::string& prefix) const;
  std::unique_ptr<File> open(const std::string& name) const { return storage_.open(path_of(name)); }
  // An empty file. What is written to it without a claim, as to a journal, may take the tier beyond its capacity.
  std::unique_ptr<File> create(const std::string& name);
  void rename(const std::string& from, const std::string& to) { storage_.rename(path_of(from), path_of(to)); }
  void remove(const std::string& name);
  void sync_names() const { storage_.sync_directory(path_); }
  // Runs a write of `size` bytes, and learns the tier's speed from it.
  void time_write(uint64_t size, const std::function<void()>& write);
  // A synced file that appears whole or not at all. False if the tier is full or failing.
  bool write_file(const std::string& name, ByteView bytes);

  // Up to `wanted`, for evictable data that has been read this often. None while the tier is failing.
  uint64_t evictable_room(uint64_t wanted, double reads);
  // Grows the file by at least `least` bytes, if there is room. Gives by how many.
  uint64_t claim(const EvictableFile& file, uint64_t least, double reads);
  void fail_evictable(const std::exception& error) { fail(error, "no hot replicas go to"); }

 private:
  friend class Block;

  std::optional<Block> allocate(size_t size, Owner owner);
  void free(Segment& segment, uint64_t offset, size_t size);
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }

  const config::Tier settings_;
  const std::string path_;
  Storage& storage_;
  const config::ForkMark mark_;
  const uint64_t growth_step_;
  const uint64_t segment_size_;

  std::mutex mutex_;
  Directory directory_;
  Monitor monitor_;
  std::list<Segment> segments_;
  std::string last_failure_;
};

using Tiers = std::vector<std::shared_ptr<Tier>>;  // fastest first

}  // namespace hcompress::tiers
