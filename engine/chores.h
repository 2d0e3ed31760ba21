// Work that waits for storage, on threads of its own so that it never holds up compression.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

namespace hcompress::engine {

// Never destroyed. Of the chores that are due, the one that was posted first runs.
class Chores {
 public:
  // How long until the next step; nothing when the chore is done.
  using Next = std::optional<std::chrono::milliseconds>;
  using Step = std::function<Next()>;

  // Two threads, so that reading a tier overlaps writing the destination.
  static Chores& filling();
  static Chores& tending();
  // For what another process is waiting for.
  static Chores& answering();

  explicit Chores(size_t most_threads) : most_threads_(most_threads) {}

  // If a chore with this key is there already, it only becomes due. Nothing runs where no thread can be started.
  void post(const void* key, Step step);

 private:
  using Clock = std::chrono::steady_clock;

  struct Chore {
    const void* key;
    Step step;
    Clock::time_point due{};
    bool is_running = false;
    bool was_posted_again = false;
  };

  [[noreturn]] void serve();
  void run(std::list<Chore>::iterator chore, std::unique_lock<std::mutex>& lock);

  const size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::list<Chore> chores_;
  size_t threads_ = 0;
};

}  // namespace hcompress::engine
