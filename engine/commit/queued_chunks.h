// The life of a chunk from its reservation to its bytes being in the native file. docs/architecture.md draws it.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "engine/commit/journal_writer.h"

namespace hcompress::engine {

using ChunkKey = std::pair<tiers::DatasetToken, tiers::Coordinates>;
using Head = codecs::PendingMarker;

enum class ChunkState : uint8_t {
  waiting,  // for its room to be filled
  filling,
  filled,  // but not synced
  syncing,
  failed,      // until the program's next flush or close tries again
  held,        // complete, but kept in the tiers since the file may be on its way to another file system
  standby,     // a partner copy, which is filled only if its owner has not done so by the end
  superseded,  // by a newer version, until a commit has acknowledged that
  gone,
};

// What a crash would find of a chunk that is not complete. It only goes forward.
enum class CommitStage : uint8_t {
  none,
  in_doubt,  // recording it has begun, and may have failed
  recorded,  // in the journal
  marked,    // its room starts with a pending marker
};

class QueuedChunk : public Reservation {
 public:
  QueuedChunk(Reservation reservation, bool is_inherited)
      : Reservation(std::move(reservation)), size(bytes.size()), is_inherited(is_inherited) {}

  ChunkKey key() const { return {dataset->token, origin}; }
  ChunkState state() const { return state_; }
  bool is_marked() const { return stage == CommitStage::marked; }

  const size_t size;
  const bool is_inherited;  // from before a fork
  CommitStage stage = CommitStage::none;
  Head head{};  // what is to replace its marker

 private:
  friend class QueuedChunks;
  ChunkState state_ = ChunkState::waiting;
};

using ChunkList = std::vector<std::shared_ptr<QueuedChunk>>;

// One file's chunks. Every change of state goes through move(). Not thread-safe.
class QueuedChunks {
 public:
  // These four leave out the chunks that are superseded.
  size_t size() const { return by_key_.size(); }
  uint64_t bytes() const { return total_bytes_; }
  std::shared_ptr<QueuedChunk> find(const ChunkKey& key) const;
  bool has_chunks_of(const tiers::DatasetToken& dataset) const;

  uint64_t bytes_in(ChunkState state) const { return of(state).bytes; }
  // These two go by rising IDs. The first gives null if there is none.
  std::shared_ptr<QueuedChunk> first_in(ChunkState state) const;
  ChunkList in(ChunkState state, uint64_t after_id = 0) const;

  void add(std::shared_ptr<QueuedChunk> chunk);
  // Throws std::logic_error if no chunk may go that way.
  void move(const std::shared_ptr<QueuedChunk>& chunk, ChunkState to);
  ChunkList move_all(ChunkState from, ChunkState to);

 private:
  struct Group {
    std::map<uint64_t, std::shared_ptr<QueuedChunk>> by_id;
    uint64_t bytes = 0;
  };

  const Group& of(ChunkState state) const { return groups_.at(static_cast<size_t>(state)); }
  Group& of(ChunkState state) { return groups_.at(static_cast<size_t>(state)); }

  std::array<Group, static_cast<size_t>(ChunkState::gone)> groups_;
  std::map<ChunkKey, std::shared_ptr<QueuedChunk>> by_key_;
  uint64_t total_bytes_ = 0;
};

std::vector<const Reservation*> reservations_of(const ChunkList& chunks);

}  // namespace hcompress::engine
