// What other processes, or this one earlier, have left in the tiers for a file.
#pragma once

#include "engine/commit/destination_file.h"
#include "engine/staging/chunk_format.h"
#include "tiers/journal/catalog.h"

namespace hcompress::engine {

using JournalReaders = std::vector<std::shared_ptr<tiers::JournalReader>>;

// The directories of all ranks, and the one that `file` is in.
tiers::Catalog catalog_around(const config::Config& config, const std::string& file,
                              tiers::Storage& storage = tiers::default_storage());
// Those that are, or may be, for the file with this identity.
JournalReaders readers_for(const tiers::Catalog& catalog, const tiers::Identity& file);
// Whether that is certain, which it must be before staged data is judged to be out of date.
bool is_for(const tiers::JournalReader& reader, const std::string& path, const tiers::Identity& file);
// The present path of the journal's file, also after it was renamed within its directory.
std::optional<std::string> locate(const tiers::JournalReader& reader);

// Waits for whoever is draining it. False if its owner still has the file open. Throws if that drain stands still.
bool lock_when_free(tiers::JournalReader& reader);
// Likewise for the file itself, and for the drains of all hosts. It gives up on one that stands still.
void wait_while_drained(const std::string& path);

// The chunks that the file still lacks, by ID: not released, and not replaced by one that was acknowledged.
std::map<uint64_t, const tiers::ChunkRecord*> live_chunks(const tiers::Journal& journal);
// What the chunk's marker says.
MarkerName name_of(const tiers::JournalReader& reader, uint64_t id, const tiers::ChunkRecord& chunk);
ChunkKey key_of(const tiers::Journal& journal, const tiers::ChunkRecord& chunk);

struct ReplicaBytes {
  Buffer bytes;
  bool is_exact = true;
};

// From the cheapest healthy replica, and repairs those that failed. Throws std::runtime_error if there is none.
ReplicaBytes read_replicas(const tiers::JournalReader& reader, const tiers::ChunkRecord& chunk, bool prefers_exact);

struct MarkedChunk {
  MarkerName name;
  ChunkKey key;
  std::optional<uint64_t> address;  // of the marker, if that is known
  size_t size = 0;
};

// Reads the chunks that a file has markers for. Any thread may call it.
class StagedReads {
 public:
  StagedReads(std::shared_ptr<Stager> stager, tiers::Identity file) : stager_(std::move(stager)), file_(file) {}

  // Whether the file may have any. For the thread that calls HDF5.
  bool expects_markers() const { return expects_markers_; }
  void set_expects_markers(bool expects) { expects_markers_ = expects; }

  // A stored chunk; with `exact`, of the marked size.
  Buffer read(const MarkedChunk& chunk, bool exact);
  // The owners whose chunks this host has: their own, or else only partner copies.
  std::map<tiers::Owner, bool> owners_at_hand() const;
  // The marker that `stored` still has a part of: a power cut during a drain can split a head across two sectors.
  std::optional<MarkerName> split_marker(const ChunkKey& key, uint64_t address, ByteView stored) const;

 private:
  using Record = std::pair<std::shared_ptr<tiers::JournalReader>, const tiers::ChunkRecord*>;

  tiers::Catalog catalog() const;
  // Both give a null reader if there is none.
  Record find_original(const MarkerName& name, bool is_stale);
  Record find_copy(const MarkerName& name, bool is_stale);
  void note_use(const std::shared_ptr<tiers::JournalReader>& reader);
  std::string remedy_for(const MarkedChunk& chunk) const;
  std::optional<Buffer> read_if_filled(uint64_t address, size_t size) const;

  const std::shared_ptr<Stager> stager_;
  const tiers::Identity file_;
  bool expects_markers_ = false;
  std::mutex mutex_;
  std::map<tiers::Owner, std::shared_ptr<tiers::JournalReader>> by_owner_;
  std::optional<std::map<MarkerName, Record>> copies_;
  JournalReaders recent_;
};

}  // namespace hcompress::engine
