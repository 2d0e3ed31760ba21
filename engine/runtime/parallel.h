// Futures and loops on the executor.
#pragma once

#include <future>
#include <memory>

#include "engine/runtime/executor.h"

namespace hcompress::engine {

// Tasks start in the order given, or at once where no thread can be started. The future carries the exception.
template <typename Task>
auto submit(Task task, Lane lane = Lane::compute) {
  const auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
  auto result = packaged->get_future();
  if (!Executor::of(lane).post([packaged] { return (*packaged)(), Executor::Next(); })) (*packaged)();
  return result;
}

// Calls body(0) to body(count - 1) on up to thread_count() threads and rethrows the first exception. The caller takes
// part and never waits for a thread to become free, so a task may call it too.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

}  // namespace hcompress::engine
