// The redo log of docs/format-tiers.md: the changes of one commit, at the very end of the file that they are for.
//
// There it needs no name and no descriptor, follows the file wherever that goes, and shares one sync with the data
// that the changes point to. They are applied only after that sync. So a log of which something has been applied is
// known to be good, and one of which nothing has can be dropped.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tiers/fs/storage.h"

namespace hcompress::engine {

// The least that any device writes whole.
inline constexpr uint64_t kSectorSize = 512;

struct ByteRange {
  uint64_t start = 0;
  uint64_t end = UINT64_MAX;
};

struct SectorChange {
  uint64_t address = 0;
  Buffer bytes;
};

// All throw as tiers::File does.
class RedoLogWriter {
 public:
  // The file must not reach beyond `start`.
  RedoLogWriter(tiers::File& file, uint64_t start) : file_(file), start_(start) {}

  // Changes are applied in the order that they are added. What stays the same at either end is left out.
  void add(uint64_t address, ByteView before, ByteView after);
  size_t changed_sectors() const { return changed_sectors_; }
  // Writes the log out.
  void finish();
  // In place of finish(), for a single changed sector, which needs no log.
  SectorChange only_change() const;

 private:
  void write_out();

  tiers::File& file_;
  const uint64_t start_;
  Buffer records_;  // not written yet
  uint64_t written_ = 0;
  uint64_t checksum_ = 0;
  size_t changed_sectors_ = 0;
};

class RedoLog {
 public:
  enum class Progress : uint8_t {
    none,
    some,
    all,
    stale,  // the log is damaged, or another program has changed the file since
  };

  // Nothing unless the file ends in one. Throws std::runtime_error if a newer release wrote it.
  static std::optional<RedoLog> find(tiers::File& file);

  uint64_t start() const { return start_; }
  Progress progress(tiers::File& file) const;
  void apply(tiers::File& file, ByteRange within = {}) const;

 private:
  struct Record;
  // Gives whether all were well formed, and the checksum held.
  bool read_records(tiers::File& file, const std::function<void(const Record&)>& visit) const;

  uint64_t start_ = 0;
  uint64_t end_ = 0;
  uint64_t checksum_ = 0;
};

// Completes the commit that a crash interrupted, if any, and gives whether there was one. With `tidies`, the log is
// removed too. A file that a program has open for writing is left alone.
bool replay_redo_log(tiers::Storage& storage, const std::string& path, bool tidies);

}  // namespace hcompress::engine
