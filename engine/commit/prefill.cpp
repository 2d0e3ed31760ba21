#include "engine/commit/prefill.h"

#include "codecs/base/scratch.h"
#include "config/log.h"

namespace hcompress::engine {
namespace {

// A pause waits for about this much.
constexpr size_t kBatchBytes = size_t{256} << 10;
// The program's own small writes queue behind ours, so a slow destination gets short ones.
constexpr size_t kShortWriteBytes = size_t{32} << 10;
constexpr double kSlowBytesASecond = 100e6;
// Of the room that was used.
constexpr uint64_t kMostWastedShare = 16;

}  // namespace

std::shared_ptr<const Prefill::Room> Prefill::add(Staged bytes, uint64_t address) {
  auto room = std::make_shared<Room>(std::move(bytes), address);
  const size_t size = room->bytes.freeze();
  const std::scoped_lock lock(mutex_);
  rooms_.push_back(room);
  listed_bytes_ += size;
  return room;
}

void Prefill::resume() {
  std::unique_lock lock(mutex_);
  is_paused_ = false;
  if (next_ == rooms_.size()) return;
  lock.unlock();
  Executor::of(Lane::write_back).post([self = shared_from_this()] { return self->step(); }, this);
}

void Prefill::pause() {
  std::unique_lock lock(mutex_);
  is_paused_ = true;
  write_ended_.wait(lock, [this] { return !is_writing_; });
}

bool Prefill::is_worthwhile() {
  const std::scoped_lock lock(mutex_);
  if (has_stopped_ || rooms_.size() < examine_at_) return !has_stopped_;
  examine_at_ = rooms_.size() + rooms_.size() / 8;
  uint64_t live = 0;
  for (const std::weak_ptr<Room>& listed : rooms_) {
    if (const std::shared_ptr<Room> room = listed.lock()) live += room->bytes.size();
  }
  has_stopped_ = wasted_bytes_ + listed_bytes_ - live > (used_bytes_ + live) / kMostWastedShare;
  return !has_stopped_;
}

void Prefill::distrust() {
  const std::scoped_lock lock(mutex_);
  for (const std::weak_ptr<Room>& listed : rooms_) {
    if (const std::shared_ptr<Room> room = listed.lock()) room->is_written = false;
  }
  next_ = 0;
}

void Prefill::give_up() {
  for (const std::weak_ptr<Room>& listed : rooms_) {
    if (const std::shared_ptr<Room> room = listed.lock()) *room = {};
  }
  clear(0);
}

void Prefill::clear(uint64_t used_bytes) {
  const std::scoped_lock lock(mutex_);
  used_bytes_ += used_bytes;
  wasted_bytes_ += std::exchange(listed_bytes_, 0) - used_bytes;
  rooms_.clear();
  next_ = examine_at_ = 0;
}

Executor::Next Prefill::step() {
  std::vector<std::shared_ptr<Room>> batch;
  size_t size = 0;
  std::unique_lock lock(mutex_);
  for (; !is_paused_ && next_ < rooms_.size() && size < kBatchBytes; ++next_) {
    std::shared_ptr<Room> room = rooms_[next_].lock();
    if (!room) continue;
    if (size > 0 && room->address != batch.front()->address + size) break;
    size += batch.emplace_back(std::move(room))->bytes.size();
  }
  if (batch.empty()) return std::nullopt;
  is_writing_ = true;
  lock.unlock();
  bool is_written = false;
  try {
    const uint64_t start = batch.front()->address;
    codecs::Scratch bytes(size);
    for (const auto& room : batch) room->bytes.read(bytes.bytes().subspan(room->address - start, room->bytes.size()));
    const auto began = std::chrono::steady_clock::now();
    const size_t most = is_slow_ ? kShortWriteBytes : size;
    for (size_t at = 0; at < size; at += most)
      file_->write(start + at, bytes.bytes().subspan(at, std::min(most, size - at)));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
    is_slow_ = static_cast<double>(size) < kSlowBytesASecond * taken.count();
    file_->start_sync(start, size);
    is_written = true;
  } catch (const std::exception& error) {
    config::log_info("leaving the rest to the next flush: ", error.what());  // which tells the program
  }
  for (const auto& room : batch) room->is_written = is_written;
  batch.clear();
  lock.lock();
  is_writing_ = false;
  write_ended_.notify_all();
  has_stopped_ |= !is_written;
  return is_written ? Executor::Next(std::chrono::milliseconds(0)) : std::nullopt;
}

}  // namespace hcompress::engine
