#include "engine/recovery/staged_reads.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

#include "config/log.h"
#include "engine/runtime/parallel.h"
#include "engine/transaction/redo_log.h"

namespace hcompress::engine {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr auto kPatience = 120s;
// Each keeps a few descriptors open.
constexpr size_t kMostRecentReaders = 32;

std::optional<tiers::FileStatus> status_of(tiers::Storage& storage, const std::string& path) try {
  return storage.status(path);
} catch (const std::system_error&) {
  return std::nullopt;
}

}  // namespace

tiers::Catalog catalog_around(const config::Config& config, const std::string& file, tiers::Storage& storage) {
  std::vector<tiers::Place> places = tiers::places_of(config.tiers, std::nullopt, storage);
  const std::string beside = fs::path(file).parent_path();
  if (!file.empty() && std::ranges::count(places, beside, &tiers::Place::directory) == 0)
    places.push_back({"spill", beside});
  return tiers::Catalog(std::move(places), storage);
}

JournalReaders readers_for(const tiers::Catalog& catalog, const tiers::Identity& file) {
  JournalReaders readers = catalog.readers(file.inode);
  std::erase_if(readers, [&](const auto& one) { return one->journal() && one->journal()->header.file != file; });
  return readers;
}

bool is_for(const tiers::JournalReader& reader, const std::string& path, const tiers::Identity& file) {
  if (reader.journal() == nullptr || reader.journal()->header.file != file) return false;
  // Without a time of birth, another file system may have the same inode number.
  std::error_code absent;
  return file.birth != 0 || fs::equivalent(path, reader.journal()->header.path, absent);
}

std::optional<std::string> locate(const tiers::JournalReader& reader) {
  const tiers::JournalHeader& header = reader.journal()->header;
  try {
    const std::optional<tiers::FileStatus> status = reader.storage().status(header.path);
    if (status && status->identity == header.file) return header.path;
  } catch (const std::system_error&) {
    return header.path;  // not known to be gone
  }
  std::error_code unlisted;
  for (fs::directory_iterator entry(fs::path(header.path).parent_path(), unlisted), end; !unlisted && entry != end;
       entry.increment(unlisted)) {
    const std::optional<tiers::FileStatus> status = status_of(reader.storage(), entry->path());
    if (status && status->identity == header.file) return entry->path();
  }
  const bool is_gone =
      !unlisted || unlisted == std::errc::no_such_file_or_directory || unlisted == std::errc::not_a_directory;
  return is_gone ? std::nullopt : std::optional(header.path);
}

bool lock_when_free(tiers::JournalReader& reader) {
  const auto progress = [&] {
    const auto path = reader.journal() ? locate(reader) : std::nullopt;
    return path ? status_of(reader.storage(), *path).value_or(tiers::FileStatus()).changed : 0;
  };
  uint64_t seen = 0;
  auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (auto pause = 1ms; !reader.try_lock(); pause = std::min(2 * pause, 50ms)) {
    if (reader.is_being_written()) return false;
    std::this_thread::sleep_for(pause);
    if (std::chrono::steady_clock::now() < deadline) continue;
    if (const uint64_t now = progress(); std::exchange(seen, now) == now) {
      throw std::runtime_error("another process holds " + reader.copies().front() +
                               " and does not drain it: end that process, and try again");
    }
    deadline = std::chrono::steady_clock::now() + kPatience;
  }
  return true;
}

void wait_while_drained(const std::string& path) {
  uint64_t seen = 0;
  auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (auto pause = 1ms; tiers::is_being_drained(path); pause = std::min(2 * pause, 50ms)) {
    const uint64_t changed = tiers::fresh_status(path).value_or(tiers::FileStatus()).changed;
    if (std::exchange(seen, changed) != changed) deadline = std::chrono::steady_clock::now() + kPatience;
    if (std::chrono::steady_clock::now() > deadline) return;
    std::this_thread::sleep_for(pause);
  }
}

MarkerName name_of(const tiers::JournalReader& reader, uint64_t id, const tiers::ChunkRecord& chunk) {
  return chunk.copy_of ? MarkerName{chunk.copy_of->first, chunk.copy_of->second} : MarkerName{reader.owner(), id};
}

ChunkKey key_of(const tiers::Journal& journal, const tiers::ChunkRecord& chunk) {
  return {journal.datasets[chunk.dataset].token, chunk.origin};
}

std::map<uint64_t, const tiers::ChunkRecord*> live_chunks(const tiers::Journal& journal) {
  std::map<uint64_t, const tiers::ChunkRecord*> live;
  std::set<ChunkKey> replaced;
  for (auto next = journal.chunks.rbegin(); next != journal.chunks.rend(); ++next) {
    const auto& [id, chunk] = *next;
    const ChunkKey key = key_of(journal, chunk);
    if (!chunk.is_released && !replaced.contains(key)) live.emplace(id, &chunk);
    if (chunk.is_acknowledged) replaced.insert(key);
  }
  return live;
}

ReplicaBytes read_replicas(const tiers::JournalReader& reader, const tiers::ChunkRecord& chunk, bool prefers_exact) {
  std::vector<const tiers::ReplicaRecord*> replicas = reader.by_cost(chunk);
  if (prefers_exact) std::ranges::stable_partition(replicas, &tiers::ReplicaRecord::is_exact);
  std::string causes;
  for (auto replica = replicas.begin(); replica != replicas.end(); ++replica) {
    try {
      reader.require_present(**replica);
      Buffer bytes((*replica)->size());
      const WaitingForStorage waiting(reader.is_slow(**replica));
      reader.read(**replica, bytes);
      for (auto failed = replicas.begin(); failed != replica; ++failed) reader.repair(**failed, bytes);
      return {std::move(bytes), (*replica)->is_exact};
    } catch (const std::runtime_error& error) {
      config::log_info(error.what());
      causes.append(causes.empty() ? "" : "; ").append(error.what());
    }
  }
  throw std::runtime_error(causes.empty() ? "it has no replica" : causes);
}

// Looking beside the file takes long in a large directory.
tiers::Catalog StagedReads::catalog() const {
  return tiers::Catalog(tiers::places_of(stager_->config().tiers, std::nullopt, stager_->storage()),
                        stager_->storage());
}

StagedReads::Record StagedReads::find_original(const MarkerName& name, bool is_stale) {
  const auto has_chunk = [&](const std::shared_ptr<tiers::JournalReader>& reader) {
    return reader && reader->owner() == name.owner && reader->journal() && reader->journal()->chunks.contains(name.id);
  };
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = by_owner_.try_emplace(name.owner);
  std::shared_ptr<tiers::JournalReader>& reader = known->second;
  if (is_stale || is_new || (reader && !has_chunk(reader))) {
    reader = catalog().reader_of(name.owner);
    if (!reader) reader = catalog_around(stager_->config(), stager_->file(), stager_->storage()).reader_of(name.owner);
  }
  if (!has_chunk(reader)) return {};
  note_use(reader);
  return {reader, &reader->journal()->chunks.at(name.id)};
}

StagedReads::Record StagedReads::find_copy(const MarkerName& name, bool is_stale) {
  const std::scoped_lock lock(mutex_);
  if (is_stale || !copies_) {
    copies_.emplace();
    for (const auto& reader : readers_for(catalog(), file_)) {
      if (reader->journal() == nullptr) continue;
      for (const auto& [id, chunk] : live_chunks(*reader->journal())) {
        if (chunk->copy_of && reader->is_in_sight(*chunk))
          copies_->try_emplace(name_of(*reader, id, *chunk), reader, chunk);
      }
    }
  }
  const auto found = copies_->find(name);
  if (found == copies_->end()) return {};
  note_use(found->second.first);
  return found->second;
}

void StagedReads::note_use(const std::shared_ptr<tiers::JournalReader>& reader) {
  if (std::ranges::count(recent_, reader) == 0) recent_.push_back(reader);
  if (recent_.size() <= kMostRecentReaders) return;
  recent_.front()->close_segments();
  recent_.erase(recent_.begin());
}

std::map<tiers::Owner, bool> StagedReads::owners_at_hand() const {
  std::map<tiers::Owner, bool> owners;
  for (const auto& reader : readers_for(catalog(), file_)) {
    if (reader->journal() == nullptr || reader->journal()->header.host != config::host_name()) continue;
    for (const auto& [id, chunk] : live_chunks(*reader->journal()))
      owners[name_of(*reader, id, *chunk).owner] |= !chunk->copy_of;
  }
  return owners;
}

std::optional<Buffer> StagedReads::read_if_filled(uint64_t address, size_t size) const try {
  const std::unique_ptr<tiers::File> file = stager_->storage().open_destination(stager_->file(), false);
  codecs::PendingMarker head{};
  file->read(address, head);
  if (file->status().identity != file_ || MarkerName::in(head)) return std::nullopt;
  Buffer bytes(size);
  file->read(address, bytes);
  return is_intact(bytes) ? std::optional(std::move(bytes)) : std::nullopt;
} catch (const std::system_error&) {
  return std::nullopt;
}

std::optional<MarkerName> StagedReads::split_marker(const ChunkKey& key, uint64_t address, ByteView stored) const {
  const size_t border = kSectorSize - address % kSectorSize;
  if (border >= sizeof(Head) || stored.size() < sizeof(Head) || is_intact(stored)) return std::nullopt;
  const auto has_part_of = [&](const Head& marker) {
    return std::equal(marker.data(), &marker[border], stored.data()) ||
           std::equal(&marker[border], marker.data() + marker.size(), &stored[border]);
  };
  for (const auto& reader :
       readers_for(catalog_around(stager_->config(), stager_->file(), stager_->storage()), file_)) {
    // What a writer left open is for recovery to judge.
    if (!is_for(*reader, stager_->file(), file_) || !reader->journal()->is_closed) continue;
    for (const auto& [id, chunk] : live_chunks(*reader->journal())) {
      if (chunk->address != address || chunk->size != stored.size()) continue;
      const MarkerName name = name_of(*reader, id, *chunk);
      if (key_of(*reader->journal(), *chunk) == key && has_part_of(name.marker())) return name;
    }
  }
  return std::nullopt;
}

std::string StagedReads::remedy_for(const MarkedChunk& chunk) const try {
  const std::unique_ptr<tiers::File> file = stager_->storage().open_destination(stager_->file(), false);
  const std::string host = chunk.address ? host_after_marker(*file, *chunk.address, chunk.size, chunk.name) : "";
  if (host.empty() || host == config::host_name()) return "";
  return "; the host " + host + " has it: drain the file there, or open it with MPI in a job that includes that host";
} catch (const std::system_error&) {
  return "";
}

// Its owner may move the chunk to another tier meanwhile, and anyone may drain it.
Buffer StagedReads::read(const MarkedChunk& marked, bool exact) {
  std::string cause = "the configured tiers, as seen from here, do not have it";
  std::optional<uint64_t> address = marked.address;
  for (int attempt = 0; attempt < 3; ++attempt) {
    for (const auto find : {&StagedReads::find_original, &StagedReads::find_copy}) {
      const auto [reader, chunk] = std::invoke(find, *this, marked.name, attempt > 0);
      if (!reader) continue;
      try {
        if (key_of(*reader->journal(), *chunk) != marked.key || chunk->size != marked.size) {
          throw std::runtime_error("its writer died during a flush");
        }
        address = address.value_or(chunk->address);
        ReplicaBytes found = read_replicas(*reader, *chunk, exact);
        if (found.is_exact || !exact) return std::move(found.bytes);
        cause = "the replica with the file's bytes is lost";
      } catch (const std::runtime_error& error) {
        cause = error.what();
      }
    }
    if (std::optional<Buffer> filled = address ? read_if_filled(*address, marked.size) : std::nullopt)
      return std::move(*filled);
  }
  throw std::runtime_error(codecs::PendingChunk().what() + (" (" + cause + remedy_for(marked) + ")"));
}

}  // namespace hcompress::engine
