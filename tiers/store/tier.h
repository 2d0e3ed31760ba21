// One process's use of one directory of staged bytes.
#pragma once

#include <sys/types.h>

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "config/config.h"
#include "config/fork.h"
#include "tiers/store/directory.h"
#include "tiers/store/monitor.h"
#include "tiers/store/segment.h"

namespace hcompress::tiers {

class Tier;

// Owns some bytes in a tier, and frees them when it is destroyed in the process that wrote them.
class Block {
 public:
  Block(Block&& other) noexcept = default;
  Block& operator=(Block&& other) noexcept;
  ~Block() { release(); }

  size_t size() const { return size_; }
  // Fills `out`, of size() bytes, or throws std::runtime_error naming the tier. Any thread may call it.
  void read(std::span<uint8_t> out) const;

  const std::shared_ptr<Tier>& tier() const { return tier_; }
  // Lasts as long as this block.
  const ScratchFile& file() const { return segment_->file(); }
  uint64_t offset() const { return offset_; }
  uint64_t stored_checksum() const { return checksum_; }

 private:
  friend class Tier;
  Block(std::shared_ptr<Tier> tier, Segment& segment, uint64_t offset, size_t size);
  void release() noexcept;

  std::shared_ptr<Tier> tier_;
  Segment* segment_;
  uint64_t offset_;
  size_t size_;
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
  Tier(const config::Tier& settings, int rank, Storage& storage = posix_storage());

  const config::Tier& settings() const { return settings_; }
  const std::string& path() const { return path_; }
  Status status(Owner owner = kNobody);
  // Whether its I/O is mostly waiting, and not copying memory.
  bool is_slow();
  // Why the tier last failed; empty if it never has.
  std::string last_failure();

  // Nothing if the tier is full or failing. `bytes` must not be empty.
  std::optional<Block> write(std::span<const uint8_t> bytes, Owner owner = kNobody);
  // The owner's files stay when their blocks are destroyed, for whoever reads its journal.
  void hand_over(Owner owner);
  // A new file for a journal, which may take the tier beyond its capacity. Throws as Storage does.
  std::unique_ptr<File> create_journal(const std::string& name);
  // For an error on one of the tier's files.
  void fail(const std::exception& error);

  // Kept files are synced, outlive the process, and are seen by the user's other processes. Returns as write does.
  bool keep(const std::string& name, std::span<const uint8_t> bytes);
  // These three throw as Storage does; a directory that does not exist holds nothing.
  std::vector<Entry> list_kept(const std::string& prefix) const;
  void read_kept(const std::string& name, std::span<uint8_t> out) const;
  void remove_kept(const std::string& name);

 private:
  friend class Block;

  std::optional<Block> allocate(size_t size, Owner owner);
  void free(Segment& segment, uint64_t offset, size_t size);
  void write_timed(const ScratchFile& file, uint64_t offset, std::span<const uint8_t> bytes);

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

}  // namespace hcompress::tiers
