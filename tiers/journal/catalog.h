// The journals in some directories, and the staged bytes that they point to, for any process but their owner.
#pragma once

#include <functional>
#include <mutex>

#include "config/config.h"
#include "tiers/journal/journal.h"
#include "tiers/redis/redis_storage.h"

namespace hcompress::tiers {

struct Place {
  std::string tier;
  std::string directory;
  bool is_slow = false;  // by what the configuration says
};

// The tiers' directories, fastest first: one rank's, or else those of every rank that can be seen from here.
std::vector<Place> places_of(const std::vector<config::Tier>& tiers, std::optional<int> rank,
                             Storage& storage = default_storage());

// Reads one owner's journal, and the staged bytes that it points to. Any thread may read.
class JournalReader {
 public:
  // Reads the most complete of the journal's `copies`.
  JournalReader(Owner owner, std::vector<std::string> copies, std::vector<Place> places, Storage& storage);

  Owner owner() const { return owner_; }
  Storage& storage() const { return storage_; }
  const std::vector<std::string>& copies() const { return copies_; }
  // Null if no copy can be read; problem() then says why.
  const Journal* journal() const { return journal_ ? &*journal_ : nullptr; }
  const std::string& problem() const { return problem_; }
  // The problem may pass: it was an I/O error, or a version that another release reads.
  bool may_be_sound() const { return may_be_sound_; }
  void reload();

  // Keeps all others from draining or removing the journal, unless one of them or its owner has the lock. Reloads on
  // success.
  bool try_lock();
  void unlock() { locks_.clear(); }
  // After try_lock() has failed: whether the cause is that the owner still has the HDF5 file open.
  bool is_being_written() const;

  // Fastest first.
  std::vector<const ReplicaRecord*> by_cost(const ChunkRecord& chunk) const;
  // Throws std::runtime_error naming the tier, unless the replica is intact. `out` has replica.size() bytes.
  void read(const ReplicaRecord& replica, MutableBytes out) const;
  // Whether the files of any of the chunk's replicas can be seen from here.
  bool is_in_sight(const ChunkRecord& chunk) const;
  void close_segments() const;
  bool is_slow(const ReplicaRecord& replica) const;
  // Throws as read does, if the replica's files are too short: to be asked before making room for it.
  void require_present(const ReplicaRecord& replica) const;
  // Writes `bytes` over a damaged replica that should have had just those, unless its owner may have reused the room.
  bool repair(const ReplicaRecord& replica, ByteView bytes) const;

  // Removes the journal and then its segments, so that nothing ever points to data that is gone.
  void remove();

 private:
  std::vector<const Place*> places_for(uint64_t segment) const;
  std::shared_ptr<File> segment(uint64_t index) const;
  // Names the tier in any error.
  void for_each_part(const ReplicaRecord& replica, const std::function<void(const PartRecord&, File&)>& use) const;

  Owner owner_;
  std::vector<std::string> copies_;
  std::vector<Place> places_;
  Storage& storage_;
  std::optional<Journal> journal_;
  std::string problem_;
  bool may_be_sound_ = false;
  std::vector<std::unique_ptr<File>> locks_;
  mutable std::mutex mutex_;
  mutable std::map<uint64_t, std::shared_ptr<File>> segments_;
};

class Catalog {
 public:
  explicit Catalog(std::vector<Place> places, Storage& storage = default_storage())
      : places_(std::move(places)), storage_(storage) {}

  Storage& storage() const { return storage_; }

  // This user's: for one destination file, or for all. A directory that cannot be listed holds nothing.
  std::vector<std::shared_ptr<JournalReader>> readers(std::optional<uint64_t> inode = std::nullopt) const;
  bool has_journals(uint64_t inode) const { return !journals(inode).empty(); }
  // Null if the owner has no journal here.
  std::shared_ptr<JournalReader> reader_of(Owner owner) const;
  // Removes what dead processes of this host staged and never committed.
  void sweep() const;

 private:
  std::map<Owner, std::vector<std::string>> journals(std::optional<uint64_t> inode) const;

  std::vector<Place> places_;
  Storage& storage_;
};

}  // namespace hcompress::tiers
