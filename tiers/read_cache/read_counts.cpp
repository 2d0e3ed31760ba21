#include "tiers/read_cache/read_counts.h"

#include "config/log.h"

namespace hcompress::tiers {
namespace {

// Gives the reads of its hottest range.
double add_counts(const Tier& tier, const std::string& name, std::unordered_map<uint64_t, uint64_t>& counts) try {
  const CacheFile file(tier.open(name), name);
  const std::optional<Batch> start = file.read_start();
  const std::optional<Batch> batch = start ? file.read_batch(start->end) : std::nullopt;
  if (!batch) return 0;
  for (const CountRow& row : batch->rows<CountRow>()) counts[row.address] += row.bytes;
  return file.read_use().reads;
} catch (const std::system_error& error) {
  config::log_debug(error.what());
  return 0;
}

// Of the processes that try, one succeeds. So no count is added twice, and nobody waits for a lock.
bool take(Tier& tier, const std::string& name, const std::string& draft) try {
  tier.rename(name, draft);
  return true;
} catch (const std::system_error&) {
  return false;
}

}  // namespace

ReadCounts::ReadCounts(const FileVersion& version, const Tiers& tiers) : version_(version), tiers_(tiers) {
  for (const auto& tier : tiers_) {
    for (const Entry& entry : list_cache_files(*tier, cache_prefix(version_, CacheFileKind::counts)))
      add_counts(*tier, entry.name, known_);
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
  for (const auto& tier : tiers_) {
    for (const Entry& entry : list_cache_files(*tier, cache_prefix(version_, CacheFileKind::counts))) {
      const std::string draft = new_cache_name(version_, CacheFileKind::draft);
      if (!take(*tier, entry.name, draft)) continue;
      most_reads_ = std::max(most_reads_, add_counts(*tier, draft, unsaved_));
      remove_cache_file(*tier, draft);
    }
  }
  for (const auto& [address, bytes] : unsaved_) known_[address] = std::max(known_[address], bytes);
  if (std::ranges::any_of(tiers_, [&](const auto& tier) { return write(*tier); })) unsaved_.clear();
}

bool ReadCounts::write(Tier& tier) const {
  std::vector<CountRow> rows;
  rows.reserve(unsaved_.size());
  for (const auto& [address, bytes] : unsaved_) rows.push_back({address, bytes});
  const uint64_t start = CacheFile::start_size(version_.path());
  const uint64_t size = start + CacheFile::batch_size(bytes_of(rows).size(), 0);
  // Counts are small, and without them nothing else would ever get hot.
  if (tier.evictable_room(size, kHottest) < size) return false;

  const std::string draft = new_cache_name(version_, CacheFileKind::draft);
  try {
    const CacheFile file(tier.create(draft), draft);
    if (tier.claim(file, size, kHottest) > 0) {
      file.write_start(version_.path(), Use::now(most_reads_));
      file.write_batch(start, bytes_of(rows), {});
      if (take(tier, draft, new_cache_name(version_, CacheFileKind::counts))) return true;
    }
  } catch (const std::system_error& error) {
    tier.fail_evictable(error);
  }
  remove_cache_file(tier, draft);
  return false;
}

}  // namespace hcompress::tiers
