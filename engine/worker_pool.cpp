#include "engine/worker_pool.h"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <string_view>
#include <utility>

#include "codecs/workspace.h"
#include "config/environment.h"
#include "engine/threads.h"

namespace hcompress::engine {
namespace {

constexpr size_t kMostThreads = 1024;

// Each holds a chunk while it waits.
constexpr size_t kStandInsPerThread = 1;

thread_local bool is_computing_worker = false;

// Working memory takes some MiB, so the workers that wait leave theirs to those that compute.
class SpareWorkspaces {
 public:
  void reserve(size_t threads) { spares_.reserve(threads); }

  void leave(codecs::Workspace& own) {
    if (!own.buffers.empty() && spares_.size() < spares_.capacity()) spares_.push_back(std::exchange(own, {}));
  }

  void take(codecs::Workspace& own) {
    if (!own.buffers.empty() || spares_.empty()) return;
    own = std::move(spares_.back());
    spares_.pop_back();
  }

 private:
  std::vector<codecs::Workspace> spares_;
};

// Never destroyed: HDF5 still needs it in its atexit handler. Threads start when there is work for them.
class Pool {
 public:
  // Returns false, and drops the task, if the system allows no thread at all.
  bool post(std::function<void()> task) {
    const size_t most = thread_count();
    const std::lock_guard lock(mutex_);
    spares_.reserve(most * (1 + kStandInsPerThread));
    most_computing_ = most;
    queue_.push_back(std::move(task));
    call_worker();
    if (threads_ == 0) queue_.pop_back();
    return threads_ > 0;
  }

  void step_aside() {
    const std::lock_guard lock(mutex_);
    --computing_;
    spares_.leave(codecs::Workspace::of_this_thread());
    call_worker();
  }

  // Waiting for a turn here would hold up what is nearly done.
  void step_back() {
    const std::lock_guard lock(mutex_);
    ++computing_;
    spares_.take(codecs::Workspace::of_this_thread());
  }

  Pool* parents = nullptr;  // keeps what a fork abandoned reachable, for leak checkers

 private:
  bool has_work() const { return !queue_.empty() && computing_ < most_computing_; }

  void call_worker() {
    if (!has_work()) return;
    const bool is_short = idle_ < std::min(queue_.size(), most_computing_ - computing_);
    // Fewer threads are only slower.
    if (is_short && threads_ < most_computing_ * (1 + kStandInsPerThread) && start_detached([this] { serve(); })) {
      ++threads_;
      ++idle_;
    }
    work_.notify_one();
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    is_computing_worker = true;
    codecs::Workspace& workspace = codecs::Workspace::of_this_thread();
    for (;; ++idle_, --computing_) {
      work_.wait(lock, [this] { return has_work(); });
      --idle_;
      ++computing_;
      spares_.take(workspace);
      {
        const std::function<void()> task = std::move(queue_.front());
        queue_.pop_front();
        lock.unlock();
        task();
      }
      lock.lock();
      spares_.leave(workspace);
    }
  }

  std::mutex mutex_;
  std::condition_variable work_;
  std::deque<std::function<void()>> queue_;
  SpareWorkspaces spares_;
  size_t threads_ = 0;
  size_t idle_ = 0;
  size_t computing_ = 0;
  size_t most_computing_ = 0;
};

Pool& pool() {
  // A child has none of the parent's threads, and may have inherited a locked mutex.
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] {
      Pool* const parents = std::exchange(current, new Pool);
      current->parents = parents;
    });
    return new Pool;
  }();
  return *current;
}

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

size_t thread_count() {
  const config::Environment& environment = config::environment();
  const std::string_view text = environment.threads;
  if (text.empty()) return environment.cores;
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1 || count > kMostThreads) {
    throw std::invalid_argument("HCOMPRESS_THREADS must be a whole number from 1 to 1024, not '" + std::string(text) +
                                "'");
  }
  return count;
}

WaitingForStorage::WaitingForStorage(bool is_slow)
    : has_stepped_aside_(is_slow && std::exchange(is_computing_worker, false)) {
  if (has_stepped_aside_) pool().step_aside();
}

WaitingForStorage::~WaitingForStorage() {
  if (!has_stepped_aside_) return;
  pool().step_back();
  is_computing_worker = true;
}

std::future<void> submit(std::function<void()> task) {
  auto packaged = std::make_shared<std::packaged_task<void()>>(std::move(task));
  std::future<void> result = packaged->get_future();
  if (!pool().post([packaged] { (*packaged)(); })) (*packaged)();
  return result;
}

void parallel_for(size_t count, const std::function<void(size_t)>& body) {
  const size_t threads = count > 1 ? std::min(count, thread_count()) : 1;
  if (threads == 1) {
    for (size_t i = 0; i < count; ++i) body(i);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, body);
  try {
    for (size_t helper = 1; helper < threads; ++helper) pool().post([loop] { loop->take_part(); });
  } catch (...) {
    loop->finish();  // the helpers already posted refer to `body`
    throw;
  }
  loop->finish();
}

}  // namespace hcompress::engine
