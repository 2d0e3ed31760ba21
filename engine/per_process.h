#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "engine/threads.h"

namespace hcompress::engine {

// A T that is made on first use, and anew in a forked child. The child abandons its parent's, whose locks may be held
// and whose files are not its own.
template <typename T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (existing() != nullptr) delete slot_.load();
  }

  T* existing() const {
    Slot* slot = slot_.load();
    return slot != nullptr && slot->owner == this_process() ? &slot->value : nullptr;
  }

  template <typename... Arguments>
  T& get(const Arguments&... arguments) {
    Slot* seen = slot_.load();
    if (seen != nullptr && seen->owner == this_process()) return seen->value;
    auto made = std::make_unique<Slot>(arguments...);
    return slot_.compare_exchange_strong(seen, made.get()) ? made.release()->value : seen->value;
  }

 private:
  struct Slot {
    template <typename... Arguments>
    explicit Slot(const Arguments&... arguments) : value(arguments...) {}
    pid_t owner = this_process();
    T value;
  };

  std::atomic<Slot*> slot_ = nullptr;
};

// The process's one T, never destroyed: the host may still call us from its exit handlers.
template <typename T>
T& process_wide() {
  static auto& instance = *new PerProcess<T>;
  return instance.get();
}

}  // namespace hcompress::engine
