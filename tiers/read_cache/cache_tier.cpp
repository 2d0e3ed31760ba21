#include "tiers/read_cache/cache_tier.h"

#include <algorithm>
#include <system_error>

#include "config/log.h"
#include "tiers/store/owner.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;
using Clock = Monitor::Clock;
using Resident = CacheTier::Resident;

// Whoever claims room in a tier lists all its files.
constexpr size_t kMostFiles = 1024;
// Without a margin, data that is read in turn and does not all fit would evict itself for ever.
constexpr double kDisplacingFactor = 2;

std::vector<Entry> list_own(Storage& storage, const std::string& directory, const std::string& prefix) try {
  std::vector<Entry> entries = storage.list(directory, prefix);
  std::erase_if(entries, [](const Entry& entry) { return !entry.is_ours; });
  return entries;
} catch (const std::system_error&) {
  return {};
}

double heat_of(Storage& storage, const std::string& directory, const std::string& name) try {
  return CacheFile(storage.open(directory + "/" + name), name).read_use().value_or(Use()).heat();
} catch (const std::system_error&) {
  return 0;
}

std::vector<Resident> coldest_first(Storage& storage, const std::string& directory, const std::vector<Entry>& entries) {
  const std::string prefix = cache_prefix();
  std::vector<Resident> residents;
  for (const Entry& entry : entries) {
    if (is_hot(entry, prefix)) residents.push_back({entry.name, entry.size, heat_of(storage, directory, entry.name)});
  }
  // A tally is as hot as its file's hottest pack, and should outlast it.
  std::ranges::sort(residents, {}, [](const Resident& one) { return std::pair(one.heat, ~one.size); });
  return residents;
}

std::string source_of(Storage& storage, const std::string& directory, const std::string& name) try {
  const std::optional<Batch> start = CacheFile(storage.open(directory + "/" + name), name).read_start();
  return start ? std::string(start->table.begin(), start->table.end()) : "";
} catch (const std::system_error&) {
  return "";
}

uint64_t excess(uint64_t amount, uint64_t limit) { return amount - std::min(amount, limit); }

}  // namespace

void evict_cache_files(Storage& storage, const std::string& directory, uint64_t bytes) {
  if (bytes == 0) return;
  for (const Resident& resident : coldest_first(storage, directory, storage.list(directory, cache_prefix()))) {
    storage.remove(directory + "/" + resident.name);
    bytes = excess(bytes, resident.size);
    if (bytes == 0) return;
  }
}

uint64_t remove_cache_files(Storage& storage, const std::string& directory, const CacheFileFilter& is_doomed) {
  uint64_t removed = 0;
  for (const Entry& entry : list_own(storage, directory, cache_prefix())) {
    const std::string path = source_of(storage, directory, entry.name);
    const std::optional<FileVersion> now = FileVersion::of(path);
    if (!is_doomed(path, now && entry.name.starts_with(cache_prefix() + now->name()))) continue;
    storage.remove(directory + "/" + entry.name);
    removed += entry.size;
  }
  return removed;
}

uint64_t spare_space(uint64_t capacity) { return std::min(capacity / 8, uint64_t{256} << 20); }

Clock::time_point next_turn(Clock::time_point start, Clock::duration least) {
  const Clock::time_point now = Clock::now();
  return now + std::clamp<Clock::duration>(50 * (now - start), least, 100 * least);
}

CacheTier::CacheTier(const config::Tier& settings, int rank, Storage& storage)
    : settings_(settings),
      path_(settings.directory(rank)),
      storage_(storage),
      monitor_(settings.bandwidth, settings.latency) {}

std::vector<Entry> CacheTier::list(const std::string& prefix) const { return list_own(storage_, path_, prefix); }

uint64_t CacheTier::room(double reads, uint64_t wanted) try {
  const std::scoped_lock lock(mutex_);
  if (!monitor_.available(Clock::now())) return 0;
  if (Clock::now() >= next_survey_) survey();
  uint64_t missing = shortage(wanted, reads);
  for (const Resident& victim : victims(missing, reads, {})) missing = excess(missing, victim.size);
  return excess(wanted, missing);
} catch (const std::system_error& error) {
  fail(error);
  return 0;
}

void CacheTier::fail(const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  if (monitor_.fail(Clock::now()))
    config::log_warning("no hot replicas go to the tier '", settings_.name, "': ", error.what());
}

CacheFile CacheTier::create(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() >= next_survey_) survey();
  if (entries_.size() >= kMostFiles && residents().size() >= kMostFiles) {
    // Several at once, since finding them opens every file.
    for (const Resident& cold : std::span(residents()).first(residents().size() - kMostFiles * 15 / 16))
      remove(cold.name);
    next_survey_ = {};
  }
  return {storage_.create(path_of(name)), name};
}

// As Directory::claim: grow, then add up the directory, and shrink again if another process was quicker.
uint64_t CacheTier::grow(const std::string& name, File& file, uint64_t least, uint64_t most, double reads) {
  const std::scoped_lock lock(mutex_);
  survey();
  const std::vector<Resident> evicted = victims(shortage(least, reads), reads, name);
  uint64_t freed = 0;
  for (const Resident& victim : evicted) freed += victim.size;
  if (freed < shortage(least, reads)) return 0;
  for (const Resident& victim : evicted) remove(victim.name);

  const uint64_t wanted = shortage(most, reads) <= freed ? std::max(least, most) : least;
  const uint64_t old_size = file.status().size;
  file.resize(old_size + wanted);
  survey();
  if (used_ <= settings_.capacity) return wanted;
  file.resize(old_size);
  next_survey_ = {};
  return 0;
}

void CacheTier::remove(const std::string& name) noexcept {
  try {
    storage_.remove(path_of(name));
  } catch (const std::exception& error) {
    config::log_warning(error.what());
  }
}

void CacheTier::record_write(uint64_t bytes, Clock::time_point start) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  monitor_.start_write(bytes);
  monitor_.finish_write(bytes, start, now);
  if (const std::optional<double> seen = monitor_.bandwidth(now)) measured_ = seen;
}

std::optional<double> CacheTier::bandwidth() {
  const std::scoped_lock lock(mutex_);
  return settings_.bandwidth ? settings_.bandwidth : measured_;
}

void CacheTier::survey() {
  const Clock::time_point start = Clock::now();
  if (!made_) storage_.make_directory(path_);
  made_ = true;
  entries_ = storage_.list(path_, kFilePrefix);
  free_space_ = storage_.free_space(path_);
  residents_.reset();
  used_ = 0;
  for (const Entry& entry : entries_) used_ += entry.size;
  next_survey_ = next_turn(start, 10ms);
}

const std::vector<Resident>& CacheTier::residents() {
  if (residents_) return *residents_;
  const Clock::time_point start = Clock::now();
  residents_ = coldest_first(storage_, path_, entries_);
  next_survey_ = std::max(next_survey_, next_turn(start, 10ms));
  return *residents_;
}

// Packs leave a little of the capacity, so that a tally need not evict one each time that it is rewritten.
uint64_t CacheTier::shortage(uint64_t bytes, double reads) const {
  const uint64_t limit = settings_.capacity - (reads == kForTally ? 0 : settings_.capacity / 128);
  return std::max(excess(used_ + bytes, limit), excess(bytes + spare_space(settings_.capacity), free_space_));
}

std::vector<Resident> CacheTier::victims(uint64_t bytes, double reads, std::string_view spared) {
  std::vector<Resident> found;
  if (bytes == 0) return found;
  for (const Resident& resident : residents()) {
    // The heat of data that was read a moment ago is a hair under its reads.
    if (bytes == 0 || kDisplacingFactor * resident.heat >= 0.99 * reads) break;
    if (resident.name == spared) continue;
    found.push_back(resident);
    bytes = excess(bytes, resident.size);
  }
  return found;
}

}  // namespace hcompress::tiers
