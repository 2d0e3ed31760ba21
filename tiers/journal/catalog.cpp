#include "tiers/journal/catalog.h"

#include <csignal>
#include <filesystem>

#include "codecs/base/checksum.h"
#include "config/log.h"
#include "config/paths.h"
#include "tiers/store/tier.h"

namespace hcompress::tiers {
namespace {

// Descriptors are the host program's to use too.
constexpr size_t kMostOpenSegments = 4;

std::string directory_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

std::optional<Journal> read_journal(File& file) {
  std::vector<uint8_t> bytes(std::min(file.status().size, kMaxJournalSize));
  file.read(0, bytes);
  return parse_journal(bytes);
}

std::pair<uint64_t, size_t> progress_of(const Journal& journal) { return {journal.header.generation, journal.length}; }

bool is_running_here(const JournalHeader& header) {
  return header.host == config::host_name() && header.process > 0 && kill(static_cast<pid_t>(header.process), 0) == 0;
}

}  // namespace

std::vector<Place> places_of(const std::vector<config::Tier>& tiers, std::optional<int> rank, Storage& storage) {
  std::vector<Place> places;
  for (const config::Tier& tier : tiers) {
    const bool is_slow = tier.bandwidth.value_or(kCopyingBandwidth) < kCopyingBandwidth || tier.shared;
    if (rank || tier.path.find(config::kRankPlaceholder) == std::string::npos) {
      places.push_back({tier.name, tier.directory(rank.value_or(0)), is_slow});
      continue;
    }
    for (std::string& path : storage.directories_of_ranks(tier.path))
      places.push_back({tier.name, std::move(path), is_slow});
  }
  return places;
}

JournalReader::JournalReader(Owner owner, std::vector<std::string> copies, std::vector<Place> places, Storage& storage)
    : owner_(owner), copies_(std::move(copies)), places_(std::move(places)), storage_(storage) {
  reload();
}

void JournalReader::reload() {
  journal_.reset();
  problem_.clear();
  may_be_sound_ = false;
  close_segments();
  for (const std::string& path : copies_) {
    try {
      std::optional<Journal> copy = read_journal(*storage_.open(path));
      if (!copy || copy->header.owner != owner_) {
        problem_ = "cannot use the journal " + path + ": it is damaged";
      } else if (!journal_ || progress_of(*copy) > progress_of(*journal_)) {
        journal_ = std::move(copy);
      }
    } catch (const std::runtime_error& error) {
      may_be_sound_ = true;
      problem_ = "cannot use the journal " + path + ": " + error.what();
    }
  }
  if (!journal_) return;
  // What the tiers had no room for is beside the file.
  const std::string beside = directory_of(journal_->header.path);
  if (std::ranges::count(places_, beside, &Place::directory) == 0) places_.push_back({"spill", beside});
  const std::string copy = beside + "/" + journal_name(journal_->header.file.inode, owner_);
  try {
    if (std::ranges::count(copies_, copy) == 0 && storage_.open(copy)) copies_.push_back(copy);
  } catch (const std::system_error& error) {
    if (!is_absent(error)) config::log_info(error.what());
  }
}

bool JournalReader::try_lock() {
  std::vector<std::unique_ptr<File>> locks;
  std::vector<Identity> locked;
  for (const std::string& path : copies_) {
    try {
      std::unique_ptr<File> file = storage_.open(path);
      const Identity identity = file->status().identity;
      const Locking result = file->try_lock(Lock::exclusive);
      // Two tiers may be one directory.
      if (result == Locking::busy && std::ranges::count(locked, identity) == 0) return false;
      if (result == Locking::unsupported && journal_ && !journal_->is_closed && is_running_here(journal_->header)) {
        return false;
      }
      locked.push_back(identity);
      locks.push_back(std::move(file));
    } catch (const std::system_error& error) {
      if (!is_absent(error)) throw;
    }
  }
  locks_ = std::move(locks);
  std::erase_if(copies_, [&](const std::string& path) { return !storage_.status(path); });
  reload();
  return true;
}

bool JournalReader::is_being_written() const {
  if (!journal_) return !copies_.empty() && storage_.status(copies_.front());
  return !journal_->is_closed && (journal_->header.host != config::host_name() || is_running_here(journal_->header));
}

// Those of its own tier first, so that it waits for no other that is down. A tier may have been renamed.
std::vector<const Place*> JournalReader::places_for(uint64_t segment) const {
  std::vector<const Place*> places;
  places.reserve(places_.size());
  for (const Place& place : places_) places.push_back(&place);
  std::ranges::stable_partition(
      places, [&](const Place* place) { return place->tier == journal_.value().segments[segment].tier; });
  return places;
}

std::shared_ptr<File> JournalReader::segment(uint64_t index) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = segments_.find(index); found != segments_.end()) return found->second;
  if (segments_.size() >= kMostOpenSegments) segments_.erase(segments_.begin());
  const std::string& name = journal_.value().segments[index].name;
  std::string cause = name + " is not there";
  for (const Place* place : places_for(index)) {
    try {
      return segments_[index] = storage_.open(place->directory + "/" + name);
    } catch (const std::system_error& error) {
      if (!is_absent(error)) cause = error.what();
    }
  }
  throw std::runtime_error(cause);
}

void JournalReader::for_each_part(const ReplicaRecord& replica,
                                  const std::function<void(const PartRecord&, File&)>& use) const {
  for (const PartRecord& part : replica.parts) {
    try {
      use(part, *segment(part.segment));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error("the tier '" + journal_.value().segments[part.segment].tier +
                               "' has lost staged data: " + error.what());
    }
  }
}

std::vector<const ReplicaRecord*> JournalReader::by_cost(const ChunkRecord& chunk) const {
  const auto slowest_place = [&](const ReplicaRecord* replica) {
    std::ptrdiff_t slowest = 0;
    for (const PartRecord& part : replica->parts) {
      const std::string& tier = journal_.value().segments[part.segment].tier;
      slowest = std::max(slowest, std::ranges::find(places_, tier, &Place::tier) - places_.begin());
    }
    return slowest;
  };
  std::vector<const ReplicaRecord*> replicas;
  replicas.reserve(chunk.replicas.size());
  for (const ReplicaRecord& replica : chunk.replicas) replicas.push_back(&replica);
  std::ranges::sort(replicas, {}, slowest_place);
  return replicas;
}

void JournalReader::close_segments() const {
  const std::scoped_lock lock(mutex_);
  segments_.clear();
}

bool JournalReader::is_in_sight(const ChunkRecord& chunk) const {
  const auto is_there = [&](const PartRecord& part) {
    const std::string& name = journal_.value().segments[part.segment].name;
    return std::ranges::any_of(places_for(part.segment), [&](const Place* place) {
      try {
        return storage_.status(place->directory + "/" + name).has_value();
      } catch (const std::system_error&) {
        return false;
      }
    });
  };
  return std::ranges::any_of(chunk.replicas,
                             [&](const ReplicaRecord& one) { return std::ranges::all_of(one.parts, is_there); });
}

bool JournalReader::is_slow(const ReplicaRecord& replica) const {
  return std::ranges::any_of(replica.parts, [&](const PartRecord& part) {
    const auto place = std::ranges::find(places_, journal_.value().segments[part.segment].tier, &Place::tier);
    return place != places_.end() && place->is_slow;
  });
}

void JournalReader::require_present(const ReplicaRecord& replica) const {
  for_each_part(replica, [](const PartRecord& part, File& file) {
    if (file.status().size < part.offset + part.size) throw std::runtime_error("a file is cut short");
  });
}

void JournalReader::read(const ReplicaRecord& replica, MutableBytes out) const {
  for_each_part(replica, [&](const PartRecord& part, File& file) {
    file.read(part.offset, out.first(part.size));
    if (codecs::xxh3(out.first(part.size)) != part.checksum) throw std::runtime_error("wrong checksum");
    out = out.subspan(part.size);
  });
}

bool JournalReader::repair(const ReplicaRecord& replica, ByteView bytes) const try {
  if (replica.size() != bytes.size() || !journal_.value().is_closed) return false;
  if (locks_.empty() && !std::ranges::all_of(copies_, [&](auto& path) { return storage_.abandoned(path); }))
    return false;
  // The owner may have moved the chunk after this copy of the journal was read, and before it left.
  const auto has_grown = [&](const std::string& path) { return storage_.open(path)->status().size > journal_->length; };
  if (std::ranges::any_of(copies_, has_grown)) return false;
  for (const PartRecord& part : replica.parts) {
    if (codecs::xxh3(bytes.first(part.size)) != part.checksum) return false;
    const std::shared_ptr<File> file = segment(part.segment);
    file->write(part.offset, bytes.first(part.size));
    file->sync();
    bytes = bytes.subspan(part.size);
  }
  return true;
} catch (const std::runtime_error& error) {
  config::log_info("cannot repair a replica: ", error.what());
  return false;
}

void JournalReader::remove() {
  std::vector<std::string> data;
  for (const std::string& path : copies_) {
    const std::string directory = directory_of(path);
    for (const Entry& entry : storage_.list(directory, scratch_prefix({}))) {
      if (entry.is_ours && owner_of_scratch(entry.name) == owner_) data.push_back(directory + "/" + entry.name);
    }
  }
  for (const std::string& path : copies_) {
    storage_.remove(path);
    storage_.sync_directory(directory_of(path));
  }
  for (const std::string& path : data) storage_.remove(path);
  for (const std::string& path : copies_) UsageNote::remove(storage_, directory_of(path));
  copies_.clear();
  unlock();
}

std::map<Owner, std::vector<std::string>> Catalog::journals(std::optional<uint64_t> inode) const {
  std::map<Owner, std::vector<std::string>> found;
  for (const Place& place : places_) {
    try {
      for (const Entry& entry : storage_.list(place.directory, journal_prefix(inode))) {
        const std::optional<Owner> owner = owner_of_journal(entry.name);
        if (owner && entry.is_ours) found[*owner].push_back(place.directory + "/" + entry.name);
      }
    } catch (const std::system_error& error) {
      if (!is_absent(error)) config::log_info("cannot look for staged data: ", error.what());
    }
  }
  return found;
}

std::vector<std::shared_ptr<JournalReader>> Catalog::readers(std::optional<uint64_t> inode) const {
  std::vector<std::shared_ptr<JournalReader>> all;
  for (auto& [owner, copies] : journals(inode)) {
    all.push_back(std::make_shared<JournalReader>(owner, std::move(copies), places_, storage_));
  }
  return all;
}

std::shared_ptr<JournalReader> Catalog::reader_of(Owner owner) const {
  auto found = journals(std::nullopt).extract(owner);
  return found ? std::make_shared<JournalReader>(owner, std::move(found.mapped()), places_, storage_) : nullptr;
}

void Catalog::sweep() const {
  for (const Place& place : places_) {
    try {
      std::vector<Entry> entries = storage_.list(place.directory, kFilePrefix);
      remove_abandoned(storage_, place.directory, entries);
      UsageNote::remove(storage_, place.directory);
    } catch (const std::system_error& error) {
      if (!is_absent(error)) config::log_warning(error.what());
    }
  }
}

}  // namespace hcompress::tiers
