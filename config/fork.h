// All that a fork means to us. One handler serves it: a child has none of its parent's threads, may find their locks
// held, and must leave their files alone.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

namespace hcompress::config {

// For state that a forked child inherits: it is held across a fork. Hold it briefly, and never for I/O.
std::mutex& fork_safe_mutex();

// Whether this process came from a fork without an exec, even one before we were loaded.
bool is_forked_child();

// Remembers the process that made it.
class ForkMark {
 public:
  bool is_inherited() const { return generation_ != generation(); }

 private:
  static uint32_t generation();
  uint32_t generation_ = generation();
};

// An object that only the process which made it destroys.
template <typename T, typename... Arguments>
std::shared_ptr<T> make_process_owned(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [mark = ForkMark()](T* object) {
            if (!mark.is_inherited()) delete object;
          }};
}

// A T that is made on first use, and anew in a forked child, which abandons its parent's.
template <typename T>
class PerProcess {
 public:
  ~PerProcess() {
    if (existing() != nullptr) delete slot_.load();
  }

  T* existing() const { return value_of(slot_.load()); }

  template <typename... Arguments>
  T& get(const Arguments&... arguments) {
    Slot* seen = slot_.load();
    if (T* value = value_of(seen)) return *value;
    auto made = std::make_unique<Slot>(seen, arguments...);
    return slot_.compare_exchange_strong(seen, made.get()) ? made.release()->value : seen->value;
  }

 private:
  struct Slot {
    template <typename... Arguments>
    explicit Slot(Slot* parents, const Arguments&... arguments) : abandoned(parents), value(arguments...) {}
    Slot* abandoned;  // stays reachable, for leak checkers
    ForkMark mark;
    T value;
  };

  static T* value_of(Slot* slot) { return slot != nullptr && !slot->mark.is_inherited() ? &slot->value : nullptr; }

  std::atomic<Slot*> slot_ = nullptr;
};

// The process's one T, never destroyed: the host may still call us from its exit handlers.
template <typename T>
T& process_wide() {
  static auto& instance = *new PerProcess<T>;
  return instance.get();
}

}  // namespace hcompress::config
