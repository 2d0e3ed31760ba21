// Writes a backlog's chunks into their room, on threads or at once.
#include <filesystem>
#include <system_error>

#include "engine/backlog_item.h"

namespace hcompress::engine {
namespace {

using namespace std::chrono_literals;

// A pause waits for one batch and one sync.
constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kBatchChunks = 256;
constexpr size_t kSyncBytes = size_t{16} << 20;
constexpr size_t kHeadSize = sizeof(codecs::PendingMarker);

}  // namespace

// A stretch of I/O that pause() waits for. Made with the lock held.
class Backlog::Turn {
 public:
  Turn(Backlog& backlog, Lock& lock) : backlog_(backlog) {
    ++backlog_.turns_;
    lock.unlock();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const Lock lock(fork_safe_mutex());
    --backlog_.turns_;
    backlog_.turn_ended_.notify_all();
  }

 private:
  Backlog& backlog_;
};

Head fill_body(tiers::File& file, uint64_t address, ByteView bytes) {
  file.write(address + kHeadSize, bytes.subspan(kHeadSize));
  return load<Head>(bytes.data());
}

void Backlog::pause() {
  Lock lock(fork_safe_mutex());
  is_paused_ = true;
  turn_ended_.wait(lock, [this] { return turns_ == 0; });
}

void Backlog::resume() {
  Lock lock(fork_safe_mutex());
  is_paused_ = false;
  const size_t count = items_.size();
  lock.unlock();
  const auto step = [self = shared_from_this()] { return self->step(); };
  if (count > 0) Chores::filling().post(this, step);
  if (count > 1) Chores::filling().post(&second_chore_, step);
}

Chores::Next Backlog::step() {
  if (fill_some()) return 0ms;
  Lock lock(fork_safe_mutex());
  if (is_paused_) return std::nullopt;
  if (is_closed_) {
    lock.unlock();
    conclude();
    return std::nullopt;
  }
  if (filled_.empty() || turns_ > 0) return std::nullopt;
  // More may come, and share the sync.
  if (std::chrono::steady_clock::now() < last_fill_ + 50ms) return 50ms;
  const Turn turn(*this, lock);
  sync_filled();
  return std::nullopt;
}

bool Backlog::fill_some() {
  Items batch;
  Lock lock(fork_safe_mutex());
  for (size_t bytes = 0; !is_paused_ && !queue_.empty() && bytes < kBatchBytes && batch.size() < kBatchChunks;) {
    if (std::exchange(queue_.front()->is_waiting, false)) bytes += batch.emplace_back(queue_.front())->size;
    queue_.pop_front();
  }
  if (batch.empty()) return false;
  const Turn turn(*this, lock);
  fill(std::exchange(batch, {}));
  lock.lock();
  const bool is_sync_due = unsynced_bytes_ >= kSyncBytes;
  lock.unlock();
  if (is_sync_due) sync_filled();
  return true;
}

void Backlog::fill(const Items& batch) {
  for (const std::shared_ptr<Item>& item : batch) {
    std::exception_ptr failure;
    bool stops_all = false;
    try {
      fill_one(*item);
    } catch (const std::exception& error) {
      failure = std::current_exception();
      stops_all = dynamic_cast<const std::system_error*>(&error) != nullptr;  // the destination's, and not a tier's
    }
    const Lock lock(fork_safe_mutex());
    (failure || is_sync_failed_ ? failed_ : filled_).push_back(item);
    if (!failure) unsynced_bytes_ += item->size;
    if (!failure_) failure_ = failure;
    for (; stops_all && !queue_.empty(); queue_.pop_front()) {
      if (std::exchange(queue_.front()->is_waiting, false)) failed_.push_back(queue_.front());
    }
    last_fill_ = std::chrono::steady_clock::now();
  }
}

void Backlog::fill_one(Item& item) {
  const Reservation& chunk = item.chunk;
  Buffer bytes;
  try {
    bytes = chunk.bytes.read();
  } catch (const std::runtime_error&) {
    if (!item.is_inherited) throw;
    bytes = read_filled(chunk);
  }
  const auto head = load<Head>(bytes.data());
  // A head follows its synced body. Or else it is that of a newer chunk, which only looks the same.
  if (is_closed_ && require_unchanged(item, head) == head && item.is_marked) {
    item.head = head;
  } else if (item.is_marked) {
    item.head = fill_body(*file_, chunk.address, bytes);
  } else {
    file_->write(chunk.address, bytes);
  }
  if (bytes.size() >= tiers::kLeastEarlySync) file_->start_sync(chunk.address, bytes.size());
}

// Creating a file truncates it even where the lock then refuses, and MPI-IO takes no lock.
Head Backlog::require_unchanged(const Item& item, const Head& filled) const {
  const Reservation& chunk = item.chunk;
  Head head{};
  if (file_->status().size >= chunk.address + item.size) file_->read(chunk.address, head);
  const MarkerName name{stager_->shelves().owner(), chunk.id};
  if (head == name.marker() || head == filled) return head;
  throw std::system_error(ESTALE, std::generic_category(), "another program has changed " + path());
}

// The system reports a failed write-back once, and drops the pages: all that no sync has covered is then filled again.
void Backlog::sync_filled() {
  const std::scoped_lock one_at_a_time(syncing_);
  Lock lock(fork_safe_mutex());
  Items synced = std::exchange(filled_, {});
  unsynced_bytes_ = 0;
  std::erase_if(synced, [](const auto& item) { return item->is_withdrawn; });
  lock.unlock();
  if (synced.empty()) return;
  try {
    complete(synced);
  } catch (const std::system_error&) {
    lock.lock();
    if (!failure_) failure_ = std::current_exception();
    is_sync_failed_ = true;
    std::ranges::move(synced, std::back_inserter(failed_));
    std::ranges::move(std::exchange(filled_, {}), std::back_inserter(failed_));
    return;
  }
  if (!was_read()) return release(synced);
  lock.lock();
  std::ranges::move(synced, std::back_inserter(held_back_));
}

void Backlog::complete(const Items& filled) {
  sync();
  if (std::ranges::none_of(filled, [](const auto& item) { return item->is_marked; })) return;
  for (const std::shared_ptr<Item>& item : filled) {
    if (item->is_marked && is_closed_) require_unchanged(*item, item->head);
    if (item->is_marked) file_->write(item->chunk.address, item->head);
  }
  sync();
}

void Backlog::release(const Items& complete) {
  // Others wait for the journal to go, and must not then find the file locked.
  if (is_closed_ && complete.size() == size()) file_->unlock();
  ledger_->release(chunks_of(complete));
  const Lock lock(fork_safe_mutex());
  for (const std::shared_ptr<Item>& item : complete) {
    items_.erase(item->key());
    owed_bytes_ -= item->size;
  }
}

// Moving a file to another file system is reading it, markers and all, and then removing it.
bool Backlog::was_read() const {
  try {
    return is_closed_ && file_->status().accessed != accessed_at_close_;
  } catch (const std::system_error&) {
    return true;
  }
}

void Backlog::sync() {
  file_->sync();
  try {
    if (!is_named_) stager_->storage().sync_directory(std::filesystem::path(path()).parent_path());
  } catch (const std::system_error& error) {
    // The directory may be closed to reading, or have another name by now.
    if (error.code() != std::errc::permission_denied && error.code() != std::errc::no_such_file_or_directory) throw;
  }
  is_named_ = true;
}

bool Backlog::has_failed() const {
  const Lock lock(fork_safe_mutex());
  return failure_ != nullptr;
}

void Backlog::put_back_failed() {
  const Lock lock(fork_safe_mutex());
  for (const std::shared_ptr<Item>& item : failed_) item->is_waiting = !item->is_withdrawn;
  queue_.insert(queue_.begin(), failed_.begin(), failed_.end());
  failed_.clear();
  failure_ = nullptr;
  is_sync_failed_ = false;
}

void Backlog::throw_if_failed() const {
  const Lock lock(fork_safe_mutex());
  if (failure_) std::rethrow_exception(failure_);
}

void Backlog::finish() {
  pause();
  put_back_failed();
  resume();
  while (fill_some()) {
  }
  pause();
  sync_filled();
  throw_if_failed();
}

void Backlog::finish_unsafe() {
  pause();
  put_back_failed();
  Items unsafe = still_waiting(unchecked_);
  std::erase_if(unsafe, [tiers = stager_->config().tiers.size()](const auto& item) { return item->is_safe(tiers); });
  for (const std::shared_ptr<Item>& item : unsafe) item->is_waiting = false;
  fill(unsafe);
  sync_filled();
  // The queue may hold on to them for long.
  for (const std::shared_ptr<Item>& item : unsafe) {
    if (!contains(item->key())) item->chunk.bytes = {};
  }
  throw_if_failed();
  unchecked_.clear();
}

}  // namespace hcompress::engine
