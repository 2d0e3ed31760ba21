// The chunks of one native file that have their room in it but not yet their bytes, and the threads that fill it.
#pragma once

#include <condition_variable>

#include "config/fork.h"
#include "engine/commit/destination_file.h"
#include "engine/runtime/executor.h"

namespace hcompress::engine {

using TierList = std::span<const config::Tier>;

// How many more a chunk needs if it is to stay in the tiers: SIZE_MAX if it is not in them at all.
size_t missing_copies(const Reservation& chunk, TierList tiers, size_t wanted);

// Must be owned by a shared_ptr, and starts out paused. One thread at a time calls what is not const. What fails stays
// staged, for the next call to try again.
class WriteBackQueue : public std::enable_shared_from_this<WriteBackQueue> {
 public:
  WriteBackQueue(std::shared_ptr<DestinationFile> destination, std::shared_ptr<JournalWriter> journal)
      : destination_(std::move(destination)), journal_(std::move(journal)) {}

  size_t size() const { return locked(&QueuedChunks::size); }
  uint64_t owed_bytes() const {
    return locked(&QueuedChunks::bytes) - locked(&QueuedChunks::bytes_in, ChunkState::standby);
  }
  bool contains(const ChunkKey& key) const { return locked(&QueuedChunks::find, key) != nullptr; }
  bool has_chunks_of(const tiers::DatasetToken& dataset) const { return locked(&QueuedChunks::has_chunks_of, dataset); }
  ChunkList in(ChunkState state, uint64_t after_id = 0) const { return locked(&QueuedChunks::in, state, after_id); }
  // Of the chunks that are neither complete nor partner copies; or else of the next.
  uint64_t oldest_own_id() const;
  uint64_t last_id() const { return last_id_; }
  bool has_waiting() const { return locked(&QueuedChunks::bytes_in, ChunkState::waiting) > 0; }
  bool has_failed() const;
  // Null if it is not here. Any thread may call the result, which gives a stored chunk: with `exact`, the file's.
  std::function<Buffer()> find(const ChunkKey& key, bool exact) const;

  std::shared_ptr<QueuedChunk> add(Reservation chunk, bool is_inherited = false);
  // Before HDF5 frees the chunk's room, while paused. One that the journal has stays as superseded. Gives
  // whether it was here, and the file has never had an earlier version.
  bool withdraw(const ChunkKey& key);

  // Waits for the I/O that is under way.
  void pause();
  // Threads fill the file from now on. If they run out of work, they call `when_idle` in place of the last sync.
  void resume(std::function<void()> when_idle = {});
  // These three pause and sync. They fill all chunks; those that are urgent or have too few replicas in these
  // tiers; or none, and have those that failed wait again.
  void finish();
  void finish_urgent(TierList tiers);
  void sync_and_retry();
  // As finish() and finish_urgent(), but they leave the sync to one of the next two.
  void fill_all();
  void fill_urgent(TierList tiers);
  // While paused: syncs the file, and with it what was filled.
  void sync();
  // Likewise, where `complete` does the work of DestinationFile::complete, together with other processes.
  void sync_by(const std::function<void(const ChunkList& filled)>& complete);
  // Then, until the file is closed, its threads do not sync by themselves.
  void share_syncs() { shares_syncs_ = true; }

  // While paused: what is filled but not synced may have been written over, and waits again.
  void distrust_filled();
  // For a closed file: the partner copies are to be filled too, after all else.
  void call_up_standby();

  // Gives up the staged bytes of chunks that are held, on standby or superseded.
  void release(ChunkState state) { release(in(state)); }
  void release(const ChunkList& chunks);
  // Forgets all chunks, and leaves the journal as it is.
  void abandon();

 private:
  class Turn;
  using Lock = std::unique_lock<std::mutex>;

  template <typename Query, typename... Arguments>
  std::invoke_result_t<Query, const QueuedChunks&, const Arguments&...> locked(Query query,
                                                                               const Arguments&... arguments) const {
    const Lock lock(config::fork_safe_mutex());
    return (chunks_.*query)(arguments...);
  }

  Executor::Next step();
  void fill_waiting();
  bool fill_batch();
  void fill(const ChunkList& batch);
  void sync_filled();
  void fail_unsynced();
  void release_synced(const ChunkList& synced);
  void retry_failed();
  void throw_if_failed() const;

  const std::shared_ptr<DestinationFile> destination_;
  const std::shared_ptr<JournalWriter> journal_;
  const config::ForkMark mark_;
  uint64_t last_id_ = tiers::first_chunk_id();
  uint64_t last_examined_id_ = 0;
  std::mutex syncing_;
  bool shares_syncs_ = false;

  // Under fork_safe_mutex().
  QueuedChunks chunks_;
  std::exception_ptr failure_;
  std::function<void()> when_idle_;
  std::chrono::steady_clock::time_point last_fill_;
  size_t turns_ = 0;
  std::condition_variable turn_ended_;
  bool is_paused_ = true;
};

}  // namespace hcompress::engine
