#include "tiers/store/directory.h"

#include <filesystem>
#include <set>

#include "config/log.h"
#include "config/paths.h"
#include "tiers/fs/file_systems.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

// Whoever claims room lists all the files.
constexpr size_t kMostEvictableFiles = 1024;
// Without a margin, data that is read in turn and does not all fit would evict itself for ever.
constexpr double kDisplacingFactor = 2;

uint64_t excess(uint64_t amount, uint64_t limit) { return amount - std::min(amount, limit); }

std::set<Owner> owners_of_journals(const std::vector<Entry>& entries) {
  std::set<Owner> owners;
  for (const Entry& entry : entries) {
    if (const std::optional<Owner> owner = owner_of_journal(entry.name)) owners.insert(*owner);
  }
  return owners;
}

// An empty file may be one whose maker is about to lock it.
bool is_past_creation(Storage& storage, const std::string& path) {
  const std::optional<FileStatus> status = storage.status(path);
  return status && std::chrono::nanoseconds(status->changed) + 2s < std::chrono::system_clock::now().time_since_epoch();
}

double heat_of(Storage& storage, const std::string& directory, const std::string& name) try {
  return EvictableFile(storage.open(directory + "/" + name), name).read_use().heat();
} catch (const std::system_error&) {
  return 0;
}

}  // namespace

std::chrono::nanoseconds pause_after(std::chrono::steady_clock::time_point start, std::chrono::nanoseconds least) {
  return std::clamp(50 * (std::chrono::steady_clock::now() - start), least, 100 * least);
}

void remove_abandoned(Storage& storage, const std::string& directory, std::vector<Entry>& entries) {
  // A lock may not be seen from another host, so each host sweeps only its own files.
  const std::string prefix = scratch_prefix(config::host_name());
  const std::set<Owner> journaled = owners_of_journals(entries);
  std::erase_if(entries, [&](const Entry& entry) {
    const std::string path = directory + "/" + entry.name;
    const Owner owner = owner_of_scratch(entry.name).value_or(kNobody);
    if (!entry.name.starts_with(prefix) || journaled.contains(owner)) return false;
    if (entry.size == 0 && !is_past_creation(storage, path)) return false;
    // Its owner may have written a journal and left since the directory was listed.
    if (!storage.abandoned(path) || owners_of_journals(storage.list(directory, journal_prefix())).contains(owner)) {
      return false;
    }
    config::log_info("removing ", path, ", which a dead process left behind");
    storage.remove(path);
    return true;
  });
}

ScratchFile::~ScratchFile() {
  file_.reset();
  try {
    if (!is_kept_) storage_.remove(path_);
  } catch (const std::exception& error) {
    config::log_info(error.what());  // the tier has failed, and has said so
  }
}

void ScratchFile::rename(const std::string& path) {
  storage_.rename(path_, path);
  path_ = path;
}

// Only once: a directory that vanishes later may be a device that was unmounted.
void Directory::make() {
  if (made_) return;
  storage_.make_directory(path_);
  made_ = true;
  using std::filesystem::perms;
  std::error_code unknown;
  const perms mode = std::filesystem::status(path_, unknown).permissions();
  may_miss_claims_ =
      is_on_network(path_) || (!unknown && (mode & (perms::group_write | perms::others_write)) != perms::none);
}

uint64_t Directory::room(uint64_t wanted, std::optional<Evictable> evictable) {
  refresh(evictable.has_value());
  if (evictable) return excess(wanted, displace(shortage(wanted, wanted, evictable->reads), *evictable));
  const uint64_t free_space = std::min(free_space_, kNoLimit - evictable_bytes_) + evictable_bytes_;
  return std::min({wanted, free_space, excess(capacity_, excess(used_, evictable_bytes_))});
}

uint64_t Directory::claim(File& file, uint64_t size, uint64_t least, uint64_t most,
                          std::optional<Evictable> evictable) {
  // One evictable file displaces another only for room that it needs now.
  if (evictable && shortage(most, most, evictable->reads) > 0) most = least;
  const uint64_t wanted = room(std::max(least, most), evictable);
  if (wanted < least) return 0;
  file.resize(size + wanted);
  if (capacity_ == kNoLimit) return wanted;

  UsageNote::remove(storage_, path_);
  return keep_what_fits(file, size, least, wanted, evictable);
}

// The file grows first. So either the note is still there, and whoever removes it lists the directory afterwards, or
// this process lists it.
uint64_t Directory::claim_by_note(File& file, uint64_t size, uint64_t least, uint64_t most) {
  const uint64_t wanted = room(std::max(least, most));
  const bool may_mislead = has_other_users_ || (may_miss_claims_ && used_ + wanted > capacity_ / 2);
  if (capacity_ == kNoLimit || may_mislead || wanted < least) return claim(file, size, least, most);
  UsageNote note(storage_, path_);
  file.resize(size + wanted);
  const bool is_held = note.is_held();
  if (std::optional<Usage> usage = is_held ? note.read() : std::nullopt) {
    usage->used += wanted;
    take_from_note(*usage);
    if (used_ + UsageNote::kSize <= capacity_ && (evictable_bytes_ == 0 || shortage(0, wanted, kHottest) == 0) &&
        note.write(*usage))
      return wanted;
  }
  if (!is_held) UsageNote::remove(storage_, path_);
  const uint64_t granted = keep_what_fits(file, size, least, wanted, std::nullopt);
  if (is_held) granted > 0 ? renew(note) : UsageNote::remove(storage_, path_);
  return granted;
}

// For a file that has grown by `wanted`.
uint64_t Directory::keep_what_fits(File& file, uint64_t size, uint64_t least, uint64_t wanted,
                                   std::optional<Evictable> evictable) {
  const Evictable claimant = evictable.value_or(Evictable{kHottest, {}});
  survey();
  const uint64_t missing =
      evictable ? displace(shortage(0, wanted, claimant.reads), claimant) : excess(used_ - evictable_bytes_, capacity_);
  const uint64_t granted = missing <= wanted - least ? wanted - missing : 0;
  if (granted < wanted) file.resize(size + granted);
  used_ = excess(used_, wanted - granted);
  if (granted > 0) displace(shortage(0, granted, claimant.reads), claimant, true);
  return granted;
}

void Directory::forget_survey() {
  next_survey_ = {};
  if (made_ && capacity_ != kNoLimit) UsageNote::remove(storage_, path_);
}

void Directory::give_back(uint64_t bytes) {
  if (capacity_ != kNoLimit) UsageNote::remove(storage_, path_);
  used_ = excess(used_, bytes);
  free_space_ += std::min(bytes, kNoLimit - free_space_);
}

// Evicts several at once, since finding them opens every file.
void Directory::limit_evictable_files() {
  refresh(true);
  if (evictable_.size() < kMostEvictableFiles) return;
  for (const Entry& cold : std::span(coldest_first()).first(evictable_.size() - kMostEvictableFiles * 15 / 16))
    evict(cold);
}

void Directory::refresh(bool needs_evictable) {
  if (needs_evictable ? is_listed_ && Clock::now() < next_survey_ : Clock::now() < next_survey_ + grace()) return;
  make();
  if (needs_evictable || capacity_ == kNoLimit) return survey();
  bool is_there = false;
  std::optional<Usage> usage = UsageNote::peek(storage_, path_, is_there);
  if (!usage && !is_there) return survey();
  // One process renews it for all.
  if (!usage) {
    UsageNote note(storage_, path_);
    usage = note.read();
    if (!usage) {
      survey();
      // Its last user may have removed it just now, and nobody would remove a new one.
      return note.is_new() ? UsageNote::remove(storage_, path_) : renew(note);
    }
  }
  take_from_note(*usage);
}

// While the tier is half empty, it matters little by how much.
Directory::Clock::duration Directory::grace() const {
  const bool is_roomy = next_survey_ != Clock::time_point() && used_ <= capacity_ / 2 && free_space_ >= capacity_ / 2;
  return is_roomy ? 100 * kLeastPause : Clock::duration();
}

void Directory::renew(UsageNote& note) {
  const auto expires = std::chrono::system_clock::now().time_since_epoch() + 100 * pause_;
  if (used_ == 0 || used_ + UsageNote::kSize > capacity_ || has_other_users_ ||
      !note.write({used_, evictable_bytes_, expires}))
    UsageNote::remove(storage_, path_);
}

void Directory::take_from_note(const Usage& usage) {
  used_ = usage.used;
  evictable_bytes_ = usage.evictable;
  free_space_ = storage_.free_space(path_);
  is_listed_ = false;
  next_survey_ = Clock::now() + kLeastPause;
}

void Directory::survey() {
  make();
  const Clock::time_point start = Clock::now();
  std::vector<Entry> entries = storage_.list(path_, kFilePrefix);
  free_space_ = storage_.free_space(path_);
  // A slow or crowded directory is looked at less often.
  pause_ = pause_after(start, kLeastPause);
  if (start >= next_sweep_) {
    remove_abandoned(storage_, path_, entries);
    next_sweep_ = start + 100 * pause_;
  }
  used_ = evictable_bytes_ = 0;
  evictable_.clear();
  has_heats_ = false;
  const std::string prefix = evictable_prefix();
  for (const Entry& entry : entries) {
    if (entry.name.starts_with(UsageNote::prefix())) continue;
    used_ += entry.size;
    // A claim without a limit evicts nothing.
    if (capacity_ == kNoLimit || !is_evictable(entry, prefix)) continue;
    evictable_bytes_ += entry.size;
    evictable_.push_back({entry});
  }
  is_listed_ = true;
  has_other_users_ = !std::ranges::all_of(entries, &Entry::is_ours);
  next_survey_ = Clock::now() + pause_;
}

const std::vector<Directory::Candidate>& Directory::coldest_first() {
  if (std::exchange(has_heats_, true)) return evictable_;
  const Clock::time_point start = Clock::now();
  for (Candidate& one : evictable_) one.heat = heat_of(storage_, path_, one.name);
  // Read counts are as hot as their file's hottest pack, and should outlast it.
  std::ranges::sort(evictable_, {}, [](const Candidate& one) { return std::pair(one.heat, ~one.size); });
  next_survey_ = std::max(next_survey_, Clock::now() + pause_after(start, kLeastPause));
  return evictable_;
}

// What must be evicted for both the capacity and the file system to have room.
uint64_t Directory::shortage(uint64_t to_claim, uint64_t to_write, double reads) const {
  // So that read counts need not evict a pack each time that they are rewritten.
  const uint64_t spare_capacity = reads == kHottest ? 0 : capacity_ / 128;
  // The file system has not yet given what other claims have left unwritten.
  const uint64_t spare_space = std::min(capacity_ / 8, uint64_t{256} << 20);
  return std::max(excess(used_ + to_claim, capacity_ - spare_capacity), excess(to_write + spare_space, free_space_));
}

// Goes through the files that must yield to the claimant until they add up to `bytes`. Gives what is still missing.
uint64_t Directory::displace(uint64_t bytes, const Evictable& claimant, bool should_evict) {
  if (bytes == 0) return 0;
  for (const Candidate& cold : coldest_first()) {
    // The heat of data that was read a moment ago is a hair under its reads.
    if (bytes == 0 || cold.heat >= 0.99 * claimant.reads / kDisplacingFactor) break;
    if (cold.name == claimant.name) continue;
    if (should_evict) evict(cold);
    bytes = excess(bytes, cold.size);
  }
  return bytes;
}

void Directory::evict(const Entry& entry) {
  forget_survey();
  storage_.remove(path_ + "/" + entry.name);
}

}  // namespace hcompress::tiers
