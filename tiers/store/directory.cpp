#include "tiers/store/directory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "config/log.h"
#include "config/paths.h"
#include "tiers/read_cache/cache_tier.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

std::string kept_prefix() { return std::string(kFilePrefix) + "1-kept-" + std::to_string(geteuid()) + "-"; }

std::set<Owner> owners_of_journals(const std::vector<Entry>& entries) {
  std::set<Owner> owners;
  for (const Entry& entry : entries) {
    if (const std::optional<Owner> owner = owner_of_journal(entry.name)) owners.insert(*owner);
  }
  return owners;
}

// An empty file may be one whose maker is about to lock it.
bool has_settled(Storage& storage, const std::string& path) {
  const std::optional<FileStatus> status = storage.status(path);
  return status && std::chrono::nanoseconds(status->changed) + 2s < std::chrono::system_clock::now().time_since_epoch();
}

}  // namespace

void remove_abandoned(Storage& storage, const std::string& directory, std::vector<Entry>& entries) {
  // A lock may not be seen from another host, so each host sweeps only its own files.
  const std::string prefix = scratch_prefix(config::host_name());
  const std::set<Owner> journaled = owners_of_journals(entries);
  std::erase_if(entries, [&](const Entry& entry) {
    const std::string path = directory + "/" + entry.name;
    const Owner owner = owner_of_scratch(entry.name).value_or(kNobody);
    if (!entry.name.starts_with(prefix) || journaled.contains(owner)) return false;
    if (entry.size == 0 && !has_settled(storage, path)) return false;
    // Its owner may have written a journal and left since the directory was listed.
    if (!storage.abandoned(path) || owners_of_journals(storage.list(directory, journal_prefix())).contains(owner)) {
      return false;
    }
    config::log_info("removing ", path, ", which a dead process left behind");
    storage.remove(path);
    return true;
  });
}

ScratchFile::ScratchFile(Storage& storage, const std::string& directory, Owner owner)
    : storage_(storage), path_(directory + "/" + new_scratch_name(owner)), file_(storage.create(path_)) {}

ScratchFile::~ScratchFile() {
  file_.reset();
  try {
    if (!is_kept_) storage_.remove(path_);
  } catch (const std::exception& error) {
    config::log_info(error.what());  // the tier has failed, and has said so
  }
}

void ScratchFile::resize(uint64_t size) {
  file_->resize(size);
  size_ = size;
}

void ScratchFile::keep_as(const std::string& path) {
  file_->sync();
  storage_.rename(path_, path);
  path_ = path;
  storage_.sync_directory(std::filesystem::path(path).parent_path());
  keep();
}

Directory::Directory(Storage& storage, std::string path, uint64_t capacity)
    : storage_(storage), path_(std::move(path)), capacity_(capacity) {}

// Only once: a directory that vanishes later may be a device that was unmounted.
void Directory::make() {
  if (!made_) storage_.make_directory(path_);
  made_ = true;
}

uint64_t Directory::unclaimed() {
  if (Clock::now() >= next_survey_) survey();
  return std::min(free_space_, capacity_ - std::min(capacity_, claimed_));
}

std::unique_ptr<ScratchFile> Directory::new_file(Owner owner) {
  make();
  return std::make_unique<ScratchFile>(storage_, path_, owner);
}

bool Directory::claim(ScratchFile& file, uint64_t least, uint64_t most) {
  const uint64_t old_size = file.size();
  const uint64_t room = unclaimed();
  if (room < least) return false;
  const uint64_t wanted = std::clamp(room, least, std::max(least, most));
  file.resize(old_size + wanted);
  if (capacity_ == kNoLimit) return true;

  survey();
  const uint64_t excess = claimed_ - std::min(claimed_, capacity_);
  const uint64_t granted = excess <= wanted - least ? wanted - excess : 0;
  if (granted < wanted) file.resize(old_size + granted);
  claimed_ -= std::min(claimed_, wanted - granted);
  if (granted > 0 && hot_bytes_ > 0) evict_hot_replicas(granted);
  return excess == 0 || granted > 0;
}

// Both the capacity and the file system must have room. That has not yet given what other claims have left unwritten.
void Directory::evict_hot_replicas(uint64_t new_bytes) {
  const uint64_t room = std::min(capacity_ - std::min(capacity_, claimed_),
                                 free_space_ - std::min(free_space_, new_bytes + spare_space(capacity_)));
  evict_cache_files(storage_, path_, hot_bytes_ - std::min(hot_bytes_, room));
}

void Directory::give_back(uint64_t bytes) {
  claimed_ -= std::min(claimed_, bytes);
  free_space_ += std::min(bytes, kNoLimit - free_space_);
}

void Directory::survey() {
  make();
  const Clock::time_point start = Clock::now();
  std::vector<Entry> entries = storage_.list(path_, kFilePrefix);
  free_space_ = storage_.free_space(path_);
  // A slow or crowded directory is looked at less often.
  const Clock::duration pause = std::clamp<Clock::duration>(50 * (Clock::now() - start), 10ms, 1s);
  if (start >= next_sweep_) {
    remove_abandoned(storage_, path_, entries);
    next_sweep_ = start + 100 * pause;
  }
  claimed_ = 0;
  hot_bytes_ = 0;
  // A claim without a limit evicts nothing.
  const std::string hot = cache_prefix();
  for (const Entry& entry : entries)
    (capacity_ != kNoLimit && is_hot(entry, hot) ? hot_bytes_ : claimed_) += entry.size;
  free_space_ += std::min(hot_bytes_, kNoLimit - free_space_);
  next_survey_ = Clock::now() + pause;
}

std::string Directory::kept_path(const std::string& name) const { return path_ + "/" + kept_prefix() + name; }

std::vector<Entry> Directory::list_kept(const std::string& prefix) const {
  const std::string common = kept_prefix();
  std::vector<Entry> entries = storage_.list(path_, common + prefix);
  for (Entry& entry : entries) entry.name.erase(0, common.size());
  return entries;
}

}  // namespace hcompress::tiers
