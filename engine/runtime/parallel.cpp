#include "engine/runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace hcompress::engine {
namespace {

// Shared with helpers that may start only after the loop has ended.
class Loop {
 public:
  Loop(size_t count, const std::function<void(size_t)>& body) : count_(count), body_(body) {}

  void take_part() {
    for (size_t i = next_++; i < count_; i = next_++) {
      std::exception_ptr error;
      try {
        if (!failed_) body_(i);
      } catch (...) {
        error = std::current_exception();
      }
      const std::lock_guard lock(mutex_);
      if (error && !failed_.exchange(true)) error_ = std::move(error);
      if (++done_ == count_) finished_.notify_one();
    }
  }

  void finish() {
    take_part();
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return done_ == count_; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  const size_t count_;
  const std::function<void(size_t)>& body_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable finished_;
  size_t done_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void parallel_for(size_t count, const std::function<void(size_t)>& body) {
  const size_t threads = count > 1 ? std::min(count, thread_count()) : 1;
  if (threads == 1) {
    for (size_t i = 0; i < count; ++i) body(i);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, body);
  try {
    for (size_t helper = 1; helper < threads; ++helper)
      Executor::of(Lane::compute).post([loop] { return loop->take_part(), Executor::Next(); });
  } catch (...) {
    loop->finish();  // the helpers already posted refer to `body`
    throw;
  }
  loop->finish();
}

}  // namespace hcompress::engine
