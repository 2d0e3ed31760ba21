#include "engine/chores.h"

#include <algorithm>

#include "config/log.h"
#include "engine/per_process.h"
#include "engine/threads.h"

namespace hcompress::engine {
namespace {

template <size_t Threads>
struct ChoresOn : Chores {
  ChoresOn() : Chores(Threads) {}
};

}  // namespace

Chores& Chores::filling() { return process_wide<ChoresOn<2>>(); }

Chores& Chores::tending() { return process_wide<ChoresOn<1>>(); }

Chores& Chores::answering() {
  struct Answering : ChoresOn<1> {};
  return process_wide<Answering>();
}

void Chores::post(const void* key, Step step) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = std::ranges::find(chores_, key, &Chore::key); known != chores_.end()) {
    known->due = {};
    known->was_posted_again = true;
  } else {
    chores_.push_back({key, std::move(step)});
  }
  if (threads_ < std::min(most_threads_, chores_.size()) && start_detached([this] { serve(); })) ++threads_;
  posted_.notify_one();
}

void Chores::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    const Clock::time_point now = Clock::now();
    const auto start_of = [now](const Chore& chore) {
      return chore.is_running ? Clock::time_point::max() : std::max(chore.due, now);
    };
    const auto first = std::ranges::min_element(chores_, {}, start_of);
    if (first == chores_.end() || first->is_running) {
      posted_.wait(lock);
    } else if (first->due > now) {
      posted_.wait_until(lock, Clock::time_point(first->due));
    } else {
      run(first, lock);
    }
  }
}

void Chores::run(std::list<Chore>::iterator chore, std::unique_lock<std::mutex>& lock) {
  chore->is_running = true;
  chore->was_posted_again = false;
  lock.unlock();
  Next next;
  try {
    next = chore->step();
  } catch (const std::exception& error) {
    config::log_warning(error.what());
  }
  lock.lock();
  chore->is_running = false;
  if (chore->was_posted_again) return;
  if (next) {
    chore->due = Clock::now() + *next;
    return;
  }
  // The step may own much, and letting go of that may take long.
  Step done = std::move(chore->step);
  chores_.erase(chore);
  lock.unlock();
  done = nullptr;
  lock.lock();
}

}  // namespace hcompress::engine
