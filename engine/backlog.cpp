#include "engine/backlog.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "config/log.h"
#include "engine/backlog_item.h"

namespace hcompress::engine {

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

uint64_t Backlog::owed_bytes() const {
  const Lock lock(fork_safe_mutex());
  return owed_bytes_;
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
  return [self = shared_from_this(), chunk = found->second->chunk, exact] {
    try {
      return exact ? chunk.bytes.read() : chunk.bytes.read_any();
    } catch (const std::runtime_error&) {
      if (self->process_ == getpid()) throw;
      return self->read_filled(chunk);
    }
  };
}

// A parent frees its staged bytes once it has drained them, whether or not a child knows.
Buffer Backlog::read_filled(const Reservation& chunk) const {
  Buffer bytes(chunk.bytes.size());
  file_->read(chunk.address, bytes);
  codecs::ChunkReader(bytes).verify_all();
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
  if (item->is_recorded) superseded_.push_back(std::make_shared<Item>(*item));
  item->chunk.bytes = {};
}

std::vector<const Reservation*> Backlog::chunks_of(const Items& items) {
  std::vector<const Reservation*> chunks;
  chunks.reserve(items.size());
  for (const auto& item : items) chunks.push_back(&item->chunk);
  return chunks;
}

Backlog::Items Backlog::still_waiting(const Watched& watched) const {
  Items items;
  for (const std::weak_ptr<Item>& one : watched) {
    if (auto item = one.lock(); item && item->is_waiting) items.push_back(std::move(item));
  }
  return items;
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

void Backlog::acknowledge(uint64_t owed_by_all) {
  sync();
  try {
    if (!has_unrecorded_) ledger_->acknowledge();
  } catch (const std::runtime_error& error) {
    config::log_info("draining ", path(), " at once: ", error.what());
    has_unrecorded_ = true;
  }
  // Reserving takes no room on the disk, so this is the program's only chance to hear that there is none.
  if (has_unrecorded_ || (owed_bytes_ > 0 && owed_by_all > room_at_destination())) finish();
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
