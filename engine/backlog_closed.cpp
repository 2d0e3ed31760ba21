// A backlog after HDF5 has closed its file.
#include "config/log.h"
#include "engine/backlog_item.h"
#include "engine/closed_files.h"

namespace hcompress::engine {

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
    // HDF5's own lock becomes one that lets programs without the connector read the file meanwhile, but not write.
    if (!is_empty) file_->try_lock(tiers::Lock::shared);
    if (!fills) file_->unlock();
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
  file_->close();
  ledger_->hand_over();
  Lock lock(fork_safe_mutex());
  auto dropped = std::tuple(std::exchange(items_, {}), std::exchange(queue_, {}), std::exchange(filled_, {}),
                            std::exchange(failed_, {}), std::exchange(held_back_, {}), std::exchange(superseded_, {}));
  lock.unlock();
  dropped = {};
  ClosedFiles::remove(this);
}

}  // namespace hcompress::engine
