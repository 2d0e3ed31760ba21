#include "engine/backlog.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "config/log.h"
#include "engine/closed_files.h"
#include "engine/threads.h"

namespace hcompress::engine {
namespace {

using namespace std::chrono_literals;
using Lock = std::unique_lock<std::mutex>;

// A pause waits for one batch and one sync.
constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kBatchChunks = 256;
constexpr size_t kSyncBytes = size_t{16} << 20;
constexpr size_t kLeastEarlySync = size_t{128} << 10;
constexpr size_t kHeadSize = sizeof(codecs::PendingMarker);

}  // namespace

struct Backlog::Item {
  Reservation chunk;
  size_t size = 0;
  Head head{};
  bool is_waiting = true;
  bool is_withdrawn = false;
  bool is_recorded = false;
  bool is_in_doubt = false;  // recording it failed
  bool is_marked = false;
  bool is_inherited = false;

  ChunkKey key() const { return {chunk.dataset->token, chunk.origin}; }

  bool is_safe(size_t tiers) const {
    const Staged::Replicas replicas = chunk.bytes.replicas();
    const auto is_in_tiers = [tiers](const Replica& replica) { return replica.slowest_level() < tiers; };
    return std::ranges::all_of(*replicas, is_in_tiers) && replicas->size() >= chunk.bytes.state()->redundancy.needed;
  }
};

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

namespace {

template <typename Items>
std::vector<const Reservation*> chunks_of(const Items& items) {
  std::vector<const Reservation*> chunks;
  chunks.reserve(items.size());
  for (const auto& item : items) chunks.push_back(&item->chunk);
  return chunks;
}

}  // namespace

Head fill_body(tiers::File& file, uint64_t address, ByteView bytes) {
  file.write(address + kHeadSize, bytes.subspan(kHeadSize));
  return load<Head>(bytes.data());
}

Backlog::Backlog(std::shared_ptr<Stager> stager, std::shared_ptr<tiers::File> file)
    : stager_(std::move(stager)),
      file_(std::move(file)),
      identity_(file_->status().identity),
      ledger_(std::make_shared<Ledger>(stager_, identity_)),
      caretaker_(std::make_shared<Caretaker>(stager_, ledger_)) {}

Backlog::~Backlog() {
  if (process_ != getpid()) return;
  caretaker_->stop();
  ledger_->hand_over();
}

size_t Backlog::size() const {
  const Lock lock(fork_safe_mutex());
  return items_.size();
}

bool Backlog::contains(const ChunkKey& key) const {
  const Lock lock(fork_safe_mutex());
  return items_.contains(key);
}

bool Backlog::has_chunks_of(const tiers::DatasetToken& dataset) const {
  const Lock lock(fork_safe_mutex());
  const auto first = items_.lower_bound({dataset, {}});
  return first != items_.end() && first->first.first == dataset;
}

std::function<Buffer()> Backlog::find(const ChunkKey& key, bool exact) const {
  const Lock lock(fork_safe_mutex());
  const auto found = items_.find(key);
  if (found == items_.end()) return nullptr;
  return [self = shared_from_this(), item = found->second, exact] {
    try {
      return exact ? item->chunk.bytes.read() : item->chunk.bytes.read_any();
    } catch (const std::runtime_error&) {
      if (self->process_ == getpid()) throw;
      return self->read_filled(item->chunk);
    }
  };
}

// A parent frees its staged bytes once it has drained them, whether or not a child knows.
Buffer Backlog::read_filled(const Reservation& chunk) const {
  Buffer bytes(chunk.bytes.size());
  file_->read(chunk.address, bytes);
  const codecs::ChunkReader reader(bytes);
  for (const codecs::SubTask& subtask : reader.subtasks()) reader.verify(subtask);
  return bytes;
}

void Backlog::add(Reservation chunk) {
  chunk.id = ++last_id_;
  const auto item = std::make_shared<Item>(std::move(chunk));
  item->size = item->chunk.bytes.size();
  for (Watched* watched : {&unchecked_, &unmarked_}) {
    if (watched->size() == watched->capacity()) {
      std::erase_if(*watched, [](const auto& one) { return one.expired(); });
      watched->reserve(2 * watched->size());
    }
    watched->push_back(item);
  }
  const Lock lock(fork_safe_mutex());
  items_.emplace(item->key(), item);
  queue_.push_back(item);
  owed_bytes_ += item->size;
}

void Backlog::withdraw(const ChunkKey& key) {
  Lock lock(fork_safe_mutex());
  auto removed = items_.extract(key);
  if (removed.empty()) return;
  const std::shared_ptr<Item>& item = removed.mapped();
  item->is_withdrawn = true;
  item->is_waiting = false;
  owed_bytes_ -= item->size;
  lock.unlock();
  // The queue may hold on to the item for long.
  superseded_.push_back(std::make_shared<Item>(*item));
  item->chunk.bytes = {};
  if (!item->is_recorded) superseded_.pop_back();
}

Backlog::Items Backlog::still_waiting(const Watched& watched) const {
  Items items;
  for (const std::weak_ptr<Item>& one : watched) {
    if (auto item = one.lock(); item && item->is_waiting) items.push_back(std::move(item));
  }
  return items;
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
  if (is_closed_) require_unchanged(item, load<Head>(bytes.data()));
  if (item.is_marked) {
    item.head = fill_body(*file_, chunk.address, bytes);
  } else {
    file_->write(chunk.address, bytes);
  }
  if (bytes.size() >= kLeastEarlySync) file_->start_sync(chunk.address, bytes.size());
}

// Creating a file truncates it even where the lock then refuses, and MPI-IO takes no lock.
void Backlog::require_unchanged(const Item& item, const Head& filled) const {
  const Reservation& chunk = item.chunk;
  Head head{};
  if (file_->status().size >= chunk.address + item.size) file_->read(chunk.address, head);
  const MarkerName name{stager_->shelves().owner(), chunk.id};
  if (head == name.marker() || head == filled) return;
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

void Backlog::record(bool may_fill) {
  if (may_fill) {
    finish_unsafe();
  } else {
    sync_filled();
    put_back_failed();
  }
  Items fresh = still_waiting(unmarked_);
  std::erase_if(fresh, [](const auto& item) { return item->is_recorded && !item->is_in_doubt; });
  try {
    for (const std::shared_ptr<Item>& item : fresh) {
      item->is_recorded = item->is_in_doubt = true;
      stager_->spill(item->chunk.bytes);
    }
    ledger_->record(chunks_of(fresh));
    for (const std::shared_ptr<Item>& item : fresh) item->is_in_doubt = false;
  } catch (const std::runtime_error& error) {
    config::log_info("draining ", path(), " at once: ", error.what());
    if (may_fill) return finish();
    has_unrecorded_ = true;
  }
}

void Backlog::mark() {
  const Items fresh = still_waiting(unmarked_);
  for (const std::shared_ptr<Item>& item : fresh) {
    file_->write(item->chunk.address, MarkerName{stager_->shelves().owner(), item->chunk.id}.marker());
  }
  if (!fresh.empty()) sync();
  for (const std::shared_ptr<Item>& item : fresh) item->is_marked = true;
  unmarked_.clear();
}

void Backlog::acknowledge() {
  sync();
  try {
    if (!has_unrecorded_) ledger_->acknowledge();
  } catch (const std::runtime_error& error) {
    config::log_info("draining ", path(), " at once: ", error.what());
    has_unrecorded_ = true;
  }
  // Reserving takes no room on the disk, so this is the program's only chance to hear that there is none.
  if (has_unrecorded_ || (owed_bytes_ > 0 && owed_bytes_ > room_at_destination())) finish();
  has_unrecorded_ = false;
  ledger_->release(chunks_of(superseded_));
  superseded_.clear();
}

uint64_t Backlog::room_at_destination() const {
  try {
    return stager_->storage().free_space(std::filesystem::path(path()).parent_path());
  } catch (const std::system_error&) {
    return UINT64_MAX;
  }
}

void Backlog::close(bool fills) noexcept {
  try {
    pause();
    ledger_->close();
    if (size() > 0) accessed_at_close_ = file_->status().accessed;
    Lock lock(fork_safe_mutex());
    is_closed_ = true;
    fills_when_closed_ = fills;
    const bool is_empty = items_.empty();
    lock.unlock();
    // The lock keeps programs without the connector from writing to the file meanwhile.
    // Where it is busy, a forked child has HDF5's descriptor.
    if (fills && !is_empty) file_->try_lock(tiers::Lock::shared);
    if (is_empty || !(fills || caretaker_->has_replicas_to_make()) || !ClosedFiles::add(shared_from_this())) {
      return conclude();
    }
    if (fills) return resume();
    Chores::filling().post(&ledger_, [self = shared_from_this()] { return self->conclude(), Chores::Next(); });
  } catch (const std::exception& error) {
    config::log_warning(error.what());
    conclude();
  }
}

void Backlog::conclude() noexcept {
  {
    const std::scoped_lock one_at_a_time(concluding_);
    try {
      if (!is_concluded_ && size() > 0) fills_when_closed_ ? finish() : caretaker_->make_replicas_now();
      if (!held_back_.empty() && !file_->status().is_linked)
        throw std::runtime_error("it was copied and removed meanwhile");
      release(std::exchange(held_back_, {}));
    } catch (const std::exception& error) {
      config::log_warning(path(), " is incomplete until `hcompress drain` has run: ", error.what());
    }
  }
  hand_over();
}

void Backlog::hand_over() noexcept {
  // First, so that a thread that is concluding gives up too.
  pause();
  const std::scoped_lock one_at_a_time(concluding_);
  if (std::exchange(is_concluded_, true)) return;
  pause();
  caretaker_->stop();
  file_->unlock();
  ledger_->hand_over();
  Lock lock(fork_safe_mutex());
  auto dropped = std::tuple(std::exchange(items_, {}), std::exchange(queue_, {}), std::exchange(filled_, {}),
                            std::exchange(failed_, {}), std::exchange(held_back_, {}), std::exchange(superseded_, {}));
  lock.unlock();
  dropped = {};
  ClosedFiles::remove(this);
}

std::shared_ptr<Backlog> Backlog::inherit() const {
  auto own = std::make_shared<Backlog>(stager_, file_);
  for (const auto& [key, item] : items_) {
    item->chunk.bytes.state()->journal_id = 0;
    own->add(item->chunk);
    own->queue_.back()->is_inherited = true;
  }
  return own;
}

}  // namespace hcompress::engine
