#include "engine/commit/write_back_queue.h"

#include <algorithm>
#include <system_error>

namespace hcompress::engine {
namespace {

using namespace std::chrono_literals;
using enum ChunkState;

// A pause waits for one batch and one sync.
constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kBatchChunks = 256;
constexpr size_t kSyncBytes = size_t{16} << 20;

}  // namespace

size_t missing_copies(const Reservation& chunk, TierList tiers, size_t wanted) {
  const Staged::Replicas replicas = chunk.bytes.replicas();
  const auto is_in_tiers = [tiers](const Replica& replica) { return replica.slowest_level() < tiers.size(); };
  if (!std::ranges::all_of(*replicas, is_in_tiers)) return SIZE_MAX;
  const auto is_shared = [tiers](const Replica::Part& part) { return tiers[part.level].shared; };
  const size_t shared =
      std::ranges::count_if(*replicas, [&](const Replica& one) { return std::ranges::all_of(one.parts, is_shared); });
  const size_t here = std::min<size_t>(replicas->size() - shared, chunk.bytes.state()->redundancy.most_on_this_host);
  return wanted - std::min(wanted, here + shared + chunk.partner_copies);
}

// A stretch of I/O that pause() waits for. Made with the lock held.
class WriteBackQueue::Turn {
 public:
  Turn(WriteBackQueue& queue, Lock& lock) : queue_(queue) {
    ++queue_.turns_;
    lock.unlock();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const Lock lock(config::fork_safe_mutex());
    --queue_.turns_;
    queue_.turn_ended_.notify_all();
  }

 private:
  WriteBackQueue& queue_;
};

bool WriteBackQueue::has_failed() const {
  const Lock lock(config::fork_safe_mutex());
  return failure_ != nullptr;
}

uint64_t WriteBackQueue::oldest_own_id() const {
  const Lock lock(config::fork_safe_mutex());
  uint64_t oldest = last_id_ + 1;
  for (const ChunkState state : {waiting, filling, filled, syncing, failed, superseded}) {
    if (const auto chunk = chunks_.first_in(state)) oldest = std::min(oldest, chunk->id);
  }
  return oldest;
}

std::function<Buffer()> WriteBackQueue::find(const ChunkKey& key, bool exact) const {
  const std::shared_ptr<QueuedChunk> chunk = locked(&QueuedChunks::find, key);
  if (!chunk) return nullptr;
  return [chunk, exact, destination = destination_, mark = mark_] {
    try {
      return exact ? chunk->bytes.read() : chunk->bytes.read_any();
    } catch (const std::runtime_error&) {
      if (!mark.is_inherited()) throw;
      return destination->read_filled(*chunk);
    }
  };
}

std::shared_ptr<QueuedChunk> WriteBackQueue::add(Reservation chunk, bool is_inherited) {
  chunk.id = ++last_id_;
  auto queued = std::make_shared<QueuedChunk>(std::move(chunk), is_inherited);
  const Lock lock(config::fork_safe_mutex());
  chunks_.add(queued);
  return queued;
}

// Here and below, the chunks outlive the lock: letting go of one frees its room in the tiers.
bool WriteBackQueue::withdraw(const ChunkKey& key) {
  std::shared_ptr<QueuedChunk> chunk;
  const Lock lock(config::fork_safe_mutex());
  chunk = chunks_.find(key);
  if (chunk) chunks_.move(chunk, chunk->stage == CommitStage::none ? gone : superseded);
  return chunk && !chunk->replaces_drained && !chunk->copy_of;
}

void WriteBackQueue::abandon() {
  QueuedChunks dropped;
  const Lock lock(config::fork_safe_mutex());
  std::swap(dropped, chunks_);
}

void WriteBackQueue::pause() {
  Lock lock(config::fork_safe_mutex());
  is_paused_ = true;
  turn_ended_.wait(lock, [this] { return turns_ == 0; });
}

void WriteBackQueue::resume(std::function<void()> when_idle) {
  Lock lock(config::fork_safe_mutex());
  is_paused_ = false;
  when_idle_.swap(when_idle);
  const size_t count = chunks_.size();
  lock.unlock();
  const auto step = [self = shared_from_this()] { return self->step(); };
  if (count > 0) Executor::of(Lane::write_back).post(step, this);
  if (count > 1) Executor::of(Lane::write_back).post(step, &chunks_);  // under a second key, for the second thread
}

Executor::Next WriteBackQueue::step() {
  if (fill_batch()) return 0ms;
  Lock lock(config::fork_safe_mutex());
  if (is_paused_) return std::nullopt;
  if (const std::function<void()> when_idle = when_idle_) {
    lock.unlock();
    when_idle();
    return std::nullopt;
  }
  if (chunks_.bytes_in(filled) == 0 || turns_ > 0 || shares_syncs_) return std::nullopt;
  // More may come, and share the sync.
  if (std::chrono::steady_clock::now() < last_fill_ + 50ms) return 50ms;
  const Turn turn(*this, lock);
  sync_filled();
  return std::nullopt;
}

bool WriteBackQueue::fill_batch() {
  ChunkList batch;
  Lock lock(config::fork_safe_mutex());
  for (size_t bytes = 0;
       !is_paused_ && chunks_.bytes_in(waiting) > 0 && bytes < kBatchBytes && batch.size() < kBatchChunks;) {
    chunks_.move(batch.emplace_back(chunks_.first_in(waiting)), filling);
    bytes += batch.back()->size;
  }
  if (batch.empty()) return false;
  const Turn turn(*this, lock);
  fill(std::exchange(batch, {}));
  const bool may_sync = !shares_syncs_ || destination_->is_closed();
  if (may_sync && locked(&QueuedChunks::bytes_in, filled) >= kSyncBytes) sync_filled();
  return true;
}

void WriteBackQueue::fill(const ChunkList& batch) {
  for (std::span rest(batch); !rest.empty();) {
    size_t count = 1;
    std::exception_ptr failure;
    bool stops_all = false;
    try {
      count = destination_->fill(rest.first(std::min(rest.size(), kBatchChunks)));
    } catch (const std::exception& error) {
      failure = std::current_exception();
      stops_all = dynamic_cast<const std::system_error*>(&error) != nullptr;  // the destination's, and not a tier's
    }
    const Lock lock(config::fork_safe_mutex());
    for (const auto& chunk : rest.first(count)) {
      if (chunk->state() == filling) chunks_.move(chunk, failure ? failed : filled);
    }
    rest = rest.subspan(count);
    if (stops_all) chunks_.move_all(waiting, failed);
    if (!failure_) failure_ = failure;
    last_fill_ = std::chrono::steady_clock::now();
  }
}

void WriteBackQueue::sync_filled() {
  const std::scoped_lock one_at_a_time(syncing_);
  Lock lock(config::fork_safe_mutex());
  const ChunkList synced = chunks_.move_all(filled, syncing);
  lock.unlock();
  if (synced.empty()) return;
  try {
    destination_->complete(synced);
  } catch (const std::system_error&) {
    return fail_unsynced();
  }
  release_synced(synced);
}

void WriteBackQueue::sync_by(const std::function<void(const ChunkList&)>& complete) {
  const std::scoped_lock one_at_a_time(syncing_);
  Lock lock(config::fork_safe_mutex());
  const ChunkList synced = chunks_.move_all(filled, syncing);
  lock.unlock();
  try {
    complete(synced);
  } catch (...) {
    fail_unsynced();
    throw;
  }
  if (!synced.empty()) release_synced(synced);
}

// The system reports a failed write-back once, and drops the pages: all that no sync has covered is then filled again.
void WriteBackQueue::fail_unsynced() {
  const Lock lock(config::fork_safe_mutex());
  if (!failure_) failure_ = std::current_exception();
  for (const ChunkState state : {waiting, filling, filled, syncing}) chunks_.move_all(state, failed);
}

void WriteBackQueue::release_synced(const ChunkList& synced) {
  if (!destination_->was_read_since_close()) return release(synced);
  const Lock lock(config::fork_safe_mutex());
  chunks_.move_all(syncing, held);
}

void WriteBackQueue::release(const ChunkList& chunks) {
  // Others wait for the journal to go, and must not then find the file locked.
  if (destination_->is_closed() && chunks.size() == size()) destination_->file()->unlock();
  journal_->release(reservations_of(chunks));
  const Lock lock(config::fork_safe_mutex());
  for (const auto& chunk : chunks) chunks_.move(chunk, gone);
}

void WriteBackQueue::distrust_filled() {
  const Lock lock(config::fork_safe_mutex());
  for (const auto& chunk : chunks_.move_all(filled, failed)) chunks_.move(chunk, waiting);
  last_examined_id_ = 0;
}

void WriteBackQueue::call_up_standby() {
  const Lock lock(config::fork_safe_mutex());
  chunks_.move_all(standby, waiting);
}

void WriteBackQueue::retry_failed() {
  const Lock lock(config::fork_safe_mutex());
  chunks_.move_all(failed, waiting);
  failure_ = nullptr;
}

void WriteBackQueue::throw_if_failed() const {
  const Lock lock(config::fork_safe_mutex());
  if (failure_) std::rethrow_exception(failure_);
}

void WriteBackQueue::fill_waiting() {
  pause();
  retry_failed();
  // A single batch is not worth waking a thread.
  Lock lock(config::fork_safe_mutex());
  is_paused_ = false;
  const bool is_much = chunks_.bytes_in(waiting) > kBatchBytes;
  lock.unlock();
  if (is_much) resume();
  while (fill_batch()) {
  }
  pause();
}

void WriteBackQueue::fill_all() {
  fill_waiting();
  if (has_failed()) sync_filled();
  throw_if_failed();
}

void WriteBackQueue::finish() {
  fill_waiting();
  sync_filled();
  throw_if_failed();
}

void WriteBackQueue::sync() {
  if (locked(&QueuedChunks::bytes_in, filled) == 0) return destination_->sync();
  sync_filled();
  throw_if_failed();
}

void WriteBackQueue::fill_urgent(TierList tiers) {
  pause();
  retry_failed();
  ChunkList urgent = in(waiting, last_examined_id_);
  std::erase_if(urgent, [tiers](const auto& chunk) {
    return !chunk->replaces_drained && !chunk->is_urgent &&
           missing_copies(*chunk, tiers, chunk->bytes.state()->redundancy.needed) == 0;
  });
  Lock lock(config::fork_safe_mutex());
  for (const auto& chunk : urgent) chunks_.move(chunk, filling);
  lock.unlock();
  fill(urgent);
  if (has_failed()) sync_filled();
  throw_if_failed();
  last_examined_id_ = last_id_;
}

void WriteBackQueue::finish_urgent(TierList tiers) {
  fill_urgent(tiers);
  sync_filled();
  throw_if_failed();
}

void WriteBackQueue::sync_and_retry() {
  pause();
  sync_filled();
  retry_failed();
}

}  // namespace hcompress::engine
