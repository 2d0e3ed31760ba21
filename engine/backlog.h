// The chunks of one native file that have their room in it but not yet their bytes, and the filling of that room.
//
// A commit is: record(), mark(), HDF5's flush, acknowledge(). Until it has ended, nothing but markers may land where
// the file on disk still has another chunk, so a crash at any point leaves right values or an error.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>

#include "engine/caretaker.h"

namespace hcompress::engine {

using ChunkKey = std::pair<tiers::DatasetToken, tiers::Coordinates>;

// A chunk's head is written once its body is synced: for as long as the head is a marker, readers know to wait. What
// lies under the marker may be an older version, whose checksums hold.
using Head = codecs::PendingMarker;
Head fill_body(tiers::File& file, uint64_t address, ByteView bytes);

// Must be owned by a shared_ptr, and starts out paused. One thread at a time calls it, except for watch() and find().
// A forked child may only find() and inherit(). What fails stays staged, for the next call to try again.
class Backlog : public std::enable_shared_from_this<Backlog> {
 public:
  Backlog(std::shared_ptr<Stager> stager, std::shared_ptr<tiers::File> file);
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog();

  const tiers::Identity& identity() const { return identity_; }
  const std::string& path() const { return stager_->file(); }
  tiers::File& file() const { return *file_; }
  void watch(const Staged& chunk) { caretaker_->watch(chunk); }

  size_t size() const;
  uint64_t owed_bytes() const;
  bool contains(const ChunkKey& key) const;
  bool has_chunks_of(const tiers::DatasetToken& dataset) const;
  // Null if it is not here. Any thread may call the result, which gives a stored chunk: with `exact`, the file's.
  std::function<Buffer()> find(const ChunkKey& key, bool exact) const;

  void add(Reservation chunk);
  // Before HDF5 frees the chunk's room, while paused. If it was committed, it stays until acknowledge().
  void withdraw(const ChunkKey& key);

  void pause();
  // Threads fill the file from now on.
  void resume();
  // These two pause. They fill all the chunks, or those with too few replicas in the tiers, and sync.
  void finish();
  void finish_unsafe();
  bool has_failed() const;

  // The steps of a commit, while paused. Without `may_fill`, unsafe chunks are recorded too, and not filled at once.
  void record(bool may_fill);
  void mark();
  // `owed_by_all` counts what every process of the file still has to write.
  void acknowledge(uint64_t owed_by_all);
  void sync();
  void hold_open() { ledger_->hold_open(); }

  // Once HDF5 has closed the file. What is left is filled by threads, or else handed over to whoever drains it.
  void close(bool fills) noexcept;
  // For a closed file: waits until this process has done all that it is going to.
  void conclude() noexcept;
  void hand_over() noexcept;

  // For a forked child that goes on writing. It fills what its parent had not.
  std::shared_ptr<Backlog> inherit() const;

 private:
  struct Item;
  using Items = std::vector<std::shared_ptr<Item>>;
  class Turn;

  using Lock = std::unique_lock<std::mutex>;
  using Watched = std::vector<std::weak_ptr<Item>>;

  static std::vector<const Reservation*> chunks_of(const Items& items);
  Items still_waiting(const Watched& watched) const;
  void complete(const Items& filled);
  void release(const Items& complete);
  bool was_read() const;
  bool fill_some();
  void fill(const Items& batch);
  void fill_one(Item& item);
  Head require_unchanged(const Item& item, const Head& filled) const;
  uint64_t room_at_destination() const;
  void sync_filled();
  void put_back_failed();
  void throw_if_failed() const;
  Chores::Next step();
  Buffer read_filled(const Reservation& chunk) const;

  const std::shared_ptr<Stager> stager_;
  const std::shared_ptr<tiers::File> file_;
  const tiers::Identity identity_;
  const std::shared_ptr<Ledger> ledger_;
  const std::shared_ptr<Caretaker> caretaker_;
  const pid_t process_ = getpid();
  uint64_t last_id_ = tiers::first_chunk_id();
  Watched unchecked_;  // for enough replicas
  Watched unmarked_;
  Items superseded_;
  uint64_t accessed_at_close_ = 0;
  bool has_unrecorded_ = false;  // since a tier failed

  std::mutex concluding_;
  bool is_concluded_ = false;
  std::mutex syncing_;
  bool is_named_ = false;  // durably

  // Under fork_safe_mutex().
  std::map<ChunkKey, std::shared_ptr<Item>> items_;
  std::deque<std::shared_ptr<Item>> queue_;
  Items filled_;  // and not synced
  Items failed_;
  Items held_back_;  // complete, and kept in case the file is being moved
  uint64_t owed_bytes_ = 0;
  std::exception_ptr failure_;
  size_t unsynced_bytes_ = 0;
  std::chrono::steady_clock::time_point last_fill_;
  size_t turns_ = 0;
  std::condition_variable turn_ended_;
  bool is_sync_failed_ = false;
  bool is_paused_ = true;
  bool is_closed_ = false;
  bool fills_when_closed_ = false;
  char second_chore_ = 0;
};

}  // namespace hcompress::engine
