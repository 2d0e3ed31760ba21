#include "tiers/read_cache/read_counts.h"

#include <algorithm>
#include <system_error>

#include "config/log.h"

namespace hcompress::tiers {
namespace {

struct Row {
  uint64_t address = 0;
  uint64_t bytes = 0;
};

// Gives the reads of its hottest range.
double add_tally(const CacheTier& shelf, const std::string& name, std::unordered_map<uint64_t, uint64_t>& counts) try {
  const CacheFile stream = shelf.open(name);
  const std::optional<Batch> start = stream.read_start();
  const std::optional<Batch> batch = start ? stream.read_batch(start->end) : std::nullopt;
  if (!batch) return 0;
  for (const Row& row : batch->rows<Row>()) counts[row.address] += row.bytes;
  return stream.read_use().value_or(Use()).reads;
} catch (const std::system_error& error) {
  config::log_debug(error.what());
  return 0;
}

// Of the processes that try, one succeeds. So no count is added twice, and nobody waits for a lock.
bool take(CacheTier& shelf, const std::string& name, const std::string& draft) try {
  shelf.rename(name, draft);
  return true;
} catch (const std::system_error&) {
  return false;
}

}  // namespace

ReadCounts::ReadCounts(const FileVersion& version, const std::vector<std::shared_ptr<CacheTier>>& shelves)
    : version_(version), shelves_(shelves) {
  for (const auto& shelf : shelves_) {
    for (const Entry& entry : shelf->list(cache_prefix(version_, CacheFileKind::tally)))
      add_tally(*shelf, entry.name, known_);
  }
}

double ReadCounts::reads(const FileRange& range) const {
  const auto found = known_.find(range.address);
  return found == known_.end() ? 0 : static_cast<double>(found->second) / static_cast<double>(range.size);
}

void ReadCounts::count(const FileRange& range, uint64_t bytes) {
  known_[range.address] += bytes;
  unsaved_[range.address] += bytes;
  most_reads_ = std::max(most_reads_, reads(range));
}

void ReadCounts::save() {
  if (unsaved_.empty()) return;
  for (const auto& shelf : shelves_) {
    for (const Entry& entry : shelf->list(cache_prefix(version_, CacheFileKind::tally))) {
      const std::string draft = new_cache_name(version_, CacheFileKind::draft);
      if (!take(*shelf, entry.name, draft)) continue;
      most_reads_ = std::max(most_reads_, add_tally(*shelf, draft, unsaved_));
      shelf->remove(draft);
    }
  }
  for (const auto& [address, bytes] : unsaved_) known_[address] = std::max(known_[address], bytes);
  if (std::ranges::any_of(shelves_, [&](const auto& shelf) { return write(*shelf); })) unsaved_.clear();
}

bool ReadCounts::write(CacheTier& shelf) const {
  std::vector<Row> rows;
  rows.reserve(unsaved_.size());
  for (const auto& [address, bytes] : unsaved_) rows.push_back({address, bytes});
  const uint64_t start = CacheFile::start_size(version_);
  const uint64_t size = start + CacheFile::batch_size(table_of(rows).size(), 0);
  if (shelf.room(CacheTier::kForTally, size) < size) return false;

  const std::string draft = new_cache_name(version_, CacheFileKind::draft);
  try {
    const CacheFile stream = shelf.create(draft);
    if (shelf.grow(draft, stream.file(), size, size, CacheTier::kForTally) > 0) {
      stream.write_start(version_, Use::now(most_reads_));
      stream.write_batch(start, table_of(rows), {});
      if (take(shelf, draft, new_cache_name(version_, CacheFileKind::tally))) return true;
    }
  } catch (const std::system_error& error) {
    shelf.fail(error);
  }
  shelf.remove(draft);
  return false;
}

}  // namespace hcompress::tiers
