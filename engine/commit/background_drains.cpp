#include "engine/commit/background_drains.h"

#include <cstdlib>
#include <mutex>

#include "config/fork.h"
#include "engine/commit/staged_file.h"

namespace hcompress::engine {
namespace {

// Each holds some descriptors, which are the program's to use too.
constexpr size_t kMostClosedFiles = 32;

struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<StagedFile>> files;
  // A forked child usually ends with _exit, as multiprocessing's do, which waits for nothing.
  bool may_end_at_once = config::is_forked_child();
};

void finish_down_to(size_t count, Registry& registry, std::unique_lock<std::mutex>& lock) {
  while (registry.files.size() > count) {
    const std::shared_ptr<StagedFile> oldest = registry.files.front();
    lock.unlock();
    oldest->finish_drain();
    lock.lock();
  }
}

void finish_all() {
  auto& registry = config::process_wide<Registry>();
  std::unique_lock lock(registry.mutex);
  registry.may_end_at_once = true;
  finish_down_to(0, registry, lock);
}

}  // namespace

bool BackgroundDrains::add(std::shared_ptr<StagedFile> file) {
  static const bool kWaitsAtExit = std::atexit(finish_all) == 0;
  auto& registry = config::process_wide<Registry>();
  std::unique_lock lock(registry.mutex);
  finish_down_to(kMostClosedFiles - 1, registry, lock);
  if (!kWaitsAtExit || registry.may_end_at_once) return false;
  registry.files.push_back(std::move(file));
  return true;
}

void BackgroundDrains::remove(const StagedFile* file) noexcept {
  auto& registry = config::process_wide<Registry>();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.files, [file](const auto& one) { return one.get() == file; });
}

std::vector<std::shared_ptr<StagedFile>> BackgroundDrains::all() {
  auto& registry = config::process_wide<Registry>();
  const std::scoped_lock lock(registry.mutex);
  return registry.files;
}

}  // namespace hcompress::engine
