// Runs work on threads, in a program that knows nothing of them. No other code starts a thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "codecs/base/workspace.h"

namespace hcompress::engine {

// Each has threads of its own, so that waiting for storage never holds up compression.
enum class Lane : uint8_t {
  compute,       // thread_count() threads
  early_writes,  // raw streams on their way to a slow tier
  write_back,    // two threads, so that reading a tier overlaps writing the destination
  migration,
  peer_reads,  // another process is waiting
};

// HCOMPRESS_THREADS, or else this process's share of the cores. Throws std::invalid_argument on a bad value.
size_t thread_count();
// Once it is known that other processes use the same ones. The share never grows again.
void limit_cores(size_t cores);

// Never destroyed, since HDF5 still needs it in its atexit handler. Threads start when there is work for them, and a
// forked child starts without either.
class Executor {
 public:
  // How long until the task's next step; nothing when it is done.
  using Next = std::optional<std::chrono::milliseconds>;
  using Step = std::function<Next()>;

  static Executor& of(Lane lane);
  explicit Executor(Lane lane) : lane_(lane) {}

  // Of the tasks that are due, the oldest runs. If one with this key is there already, it only becomes due. Gives
  // false, and drops the task, if the system allows no thread at all.
  bool post(Step step, const void* key = nullptr);

 private:
  friend class WaitingForStorage;
  using Clock = std::chrono::steady_clock;

  struct Task {
    Step step;
    const void* key;
    Clock::time_point due{};
    bool is_running = false;
    bool was_posted_again = false;
  };

  void call_thread();
  [[noreturn]] void serve();
  void run(std::list<Task>::iterator task, std::unique_lock<std::mutex>& lock);
  void occupy_slot();
  void free_slot();

  const Lane lane_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Task> tasks_;
  std::vector<codecs::Workspace> spare_workspaces_;
  size_t slots_ = 0;  // how many tasks may run at once
  size_t occupied_slots_ = 0;
  size_t threads_ = 0;
  size_t running_ = 0;  // those that wait for storage too
};

// While a compute thread waits for slow storage, another computes in its place. On other threads this does nothing.
class WaitingForStorage {
 public:
  explicit WaitingForStorage(bool is_slow);
  WaitingForStorage(const WaitingForStorage&) = delete;
  WaitingForStorage& operator=(const WaitingForStorage&) = delete;
  ~WaitingForStorage();

 private:
  Executor* left_;
};

}  // namespace hcompress::engine
