#include "engine/closed_files.h"

#include <cstdlib>
#include <mutex>

#include "engine/backlog.h"
#include "engine/per_process.h"
#include "engine/threads.h"

namespace hcompress::engine {
namespace {

// Each holds some descriptors, which are the program's to use too.
constexpr size_t kMostClosedFiles = 32;

struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<Backlog>> backlogs;
  // A forked child usually ends with _exit, as multiprocessing's do, which waits for nothing.
  bool may_end_at_once = is_forked_child();
};

void conclude_down_to(size_t count, Registry& registry, std::unique_lock<std::mutex>& lock) {
  while (registry.backlogs.size() > count) {
    const std::shared_ptr<Backlog> oldest = registry.backlogs.front();
    lock.unlock();
    oldest->conclude();
    lock.lock();
  }
}

void conclude_all() {
  auto& registry = process_wide<Registry>();
  std::unique_lock lock(registry.mutex);
  registry.may_end_at_once = true;
  conclude_down_to(0, registry, lock);
}

}  // namespace

bool ClosedFiles::add(std::shared_ptr<Backlog> backlog) {
  static const bool kWaitsAtExit = std::atexit(conclude_all) == 0;
  auto& registry = process_wide<Registry>();
  std::unique_lock lock(registry.mutex);
  conclude_down_to(kMostClosedFiles - 1, registry, lock);
  if (!kWaitsAtExit || registry.may_end_at_once) return false;
  registry.backlogs.push_back(std::move(backlog));
  return true;
}

void ClosedFiles::remove(const Backlog* backlog) noexcept {
  auto& registry = process_wide<Registry>();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.backlogs, [backlog](const auto& one) { return one.get() == backlog; });
}

std::vector<std::shared_ptr<Backlog>> ClosedFiles::all() {
  auto& registry = process_wide<Registry>();
  const std::scoped_lock lock(registry.mutex);
  return registry.backlogs;
}

}  // namespace hcompress::engine
