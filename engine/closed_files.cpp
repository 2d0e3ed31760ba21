#include "engine/closed_files.h"

#include <cstdlib>
#include <mutex>

#include "engine/backlog.h"
#include "engine/per_process.h"

namespace hcompress::engine {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<Backlog>> backlogs;
  bool is_exiting = false;
};

void conclude_all() {
  auto& registry = process_wide<Registry>();
  std::unique_lock lock(registry.mutex);
  registry.is_exiting = true;
  while (!registry.backlogs.empty()) {
    const std::shared_ptr<Backlog> oldest = registry.backlogs.front();
    lock.unlock();
    oldest->conclude();
    lock.lock();
  }
}

}  // namespace

bool ClosedFiles::add(std::shared_ptr<Backlog> backlog) {
  static const bool kWaitsAtExit = std::atexit(conclude_all) == 0;
  auto& registry = process_wide<Registry>();
  const std::scoped_lock lock(registry.mutex);
  if (!kWaitsAtExit || registry.is_exiting) return false;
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
