// Overlaps work on the pool with the calls to HDF5 before and after it, which only the caller's thread may make.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <vector>

namespace hcompress::vol {

// The raw bytes that may be on their way to or from the workers at once.
size_t in_flight_limit();

class Pipeline {
 public:
  using Action = std::function<void()>;

  // Waits for the work that has started, and drops the rest.
  ~Pipeline();

  // `work` runs on any thread and holds about `bytes`; `then` runs after it on this one, in the order of the calls.
  // Either's exception comes out of a later add() or of finish().
  void add(size_t bytes, Action work, Action then);
  void finish();

 private:
  // Handing a task over costs as much as decoding a small chunk, so small steps travel together.
  struct Batch {
    std::vector<Action> work;
    std::vector<Action> then;
    size_t bytes = 0;
    std::future<void> done;
  };

  void start_open_batch();
  void finish_oldest_batch();

  std::unique_ptr<Batch> open_;
  std::deque<std::unique_ptr<Batch>> started_;
  size_t started_bytes_ = 0;
};

}  // namespace hcompress::vol
