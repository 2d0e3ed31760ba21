// The process's one pool of threads. A forked child starts with a new, empty one.
#pragma once

#include <cstddef>
#include <functional>
#include <future>

namespace hcompress::engine {

// HCOMPRESS_THREADS, or else the cores that this process may use. Throws std::invalid_argument on a bad value.
size_t thread_count();

// Runs `task` on one of thread_count() workers, in the order given. The future carries its exception.
std::future<void> submit(std::function<void()> task);

// Calls body(0) to body(count - 1) on up to thread_count() threads and rethrows the first exception. The caller takes
// part and never waits for a worker to become free, so a worker may call it too.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

// While a worker waits for slow storage, another computes in its place. On other threads this does nothing.
class WaitingForStorage {
 public:
  explicit WaitingForStorage(bool is_slow);
  WaitingForStorage(const WaitingForStorage&) = delete;
  WaitingForStorage& operator=(const WaitingForStorage&) = delete;
  ~WaitingForStorage();

 private:
  bool has_stepped_aside_;
};

}  // namespace hcompress::engine
