#include "engine/runtime/executor.h"

#ifdef _WIN32
#include <windows.h>
#endif

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <utility>

#include "config/environment.h"
#include "config/fork.h"
#include "config/log.h"

namespace hcompress::engine {
namespace {

constexpr size_t kMostThreads = 1024;
// Few, since each holds a chunk while it waits for storage.
constexpr size_t kThreadsPerSlot = 2;

thread_local Executor* computing_for = nullptr;
std::atomic<size_t> most_cores = kMostThreads;

size_t slots_of(Lane lane) {
  if (lane == Lane::compute) return thread_count();
  if (lane == Lane::early_writes) return kThreadsPerSlot * thread_count() + 1;  // one for each that may be encoding
  return lane == Lane::write_back ? 2 : 1;
}

bool try_to_start(std::function<void()> body) {
  try {
    std::thread(std::move(body)).detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

#ifdef _WIN32
bool start_detached(std::function<void()> body) { return try_to_start(std::move(body)); }

// HDF5 closes its files from an exit handler, and by then Windows has ended our threads, wherever they were.
bool threads_are_gone() {
  const FARPROC is_exiting = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress");
  return is_exiting != nullptr && static_cast<BOOLEAN>(is_exiting()) != 0;
}
#else
// A new thread inherits the signal mask, and the host's signals are for the host's threads.
bool start_detached(std::function<void()> body) {
  sigset_t all;
  sigset_t saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  const bool has_started = try_to_start(std::move(body));
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  return has_started;
}

bool threads_are_gone() { return false; }
#endif

}  // namespace

size_t thread_count() {
  const config::Environment& environment = config::environment();
  const std::string_view text = environment.threads;
  if (text.empty()) return std::min(environment.cores, most_cores.load());
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1 || count > kMostThreads) {
    throw std::invalid_argument("HCOMPRESS_THREADS must be a whole number from 1 to 1024, not '" + std::string(text) +
                                "'");
  }
  return count;
}

void limit_cores(size_t cores) { most_cores = std::min(cores, most_cores.load()); }

Executor& Executor::of(Lane lane) {
  static auto& by_lane = *new std::array<config::PerProcess<Executor>, static_cast<size_t>(Lane::peer_reads) + 1>;
  return by_lane.at(static_cast<size_t>(lane)).get(lane);
}

bool Executor::post(Step step, const void* key) {
  if (threads_are_gone()) return false;
  const size_t slots = slots_of(lane_);
  const std::scoped_lock lock(mutex_);
  slots_ = slots;
  spare_workspaces_.reserve(kThreadsPerSlot * slots);
  if (const auto known = key ? std::ranges::find(tasks_, key, &Task::key) : tasks_.end(); known != tasks_.end()) {
    known->due = {};
    known->was_posted_again = true;
  } else {
    tasks_.push_back({std::move(step), key});
  }
  call_thread();
  if (threads_ == 0) tasks_.clear();
  return threads_ > 0;
}

void Executor::call_thread() {
  const size_t startable = std::min(tasks_.size() - running_, slots_ - std::min(slots_, occupied_slots_));
  if (startable == 0) return;
  // Fewer threads are only slower.
  if (threads_ - running_ < startable && threads_ < kThreadsPerSlot * slots_ && start_detached([this] { serve(); }))
    ++threads_;
  changed_.notify_one();
}

void Executor::serve() {
  if (lane_ == Lane::compute) computing_for = this;
  for (std::unique_lock lock(mutex_);;) {
    const Clock::time_point now = Clock::now();
    Clock::time_point soonest = Clock::time_point::max();
    const auto due = std::ranges::find_if(tasks_, [&](const Task& task) {
      if (!task.is_running && occupied_slots_ < slots_) soonest = std::min(soonest, task.due);
      return soonest <= now;
    });
    if (due != tasks_.end()) {
      run(due, lock);
    } else if (soonest == Clock::time_point::max()) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, soonest);
    }
  }
}

void Executor::run(std::list<Task>::iterator task, std::unique_lock<std::mutex>& lock) {
  task->is_running = true;
  task->was_posted_again = false;
  ++running_;
  occupy_slot();
  lock.unlock();
  Next next;
  try {
    next = task->step();
  } catch (const std::exception& error) {
    config::log_warning(error.what());
  }
  lock.lock();
  if (!next && !task->was_posted_again) {
    // The step may own much, and letting go of that may take long.
    task->key = nullptr;
    lock.unlock();
    task->step = nullptr;
    lock.lock();
    tasks_.erase(task);
  } else {
    if (!task->was_posted_again) task->due = Clock::now() + *next;
    task->is_running = false;
  }
  --running_;
  free_slot();
}

// Working memory takes some MiB, so the threads that wait leave theirs to those that compute.
void Executor::occupy_slot() {
  ++occupied_slots_;
  codecs::Workspace& own = codecs::Workspace::of_this_thread();
  if (!own.buffers.empty() || spare_workspaces_.empty()) return;
  own = std::move(spare_workspaces_.back());
  spare_workspaces_.pop_back();
}

void Executor::free_slot() {
  --occupied_slots_;
  codecs::Workspace& own = codecs::Workspace::of_this_thread();
  if (!own.buffers.empty() && spare_workspaces_.size() < spare_workspaces_.capacity())
    spare_workspaces_.push_back(std::exchange(own, {}));
}

WaitingForStorage::WaitingForStorage(bool is_slow) : left_(is_slow ? std::exchange(computing_for, nullptr) : nullptr) {
  if (left_ == nullptr) return;
  const std::scoped_lock lock(left_->mutex_);
  left_->free_slot();
  left_->call_thread();
}

// Waiting for a free slot here would hold up what is nearly done.
WaitingForStorage::~WaitingForStorage() {
  if (left_ == nullptr) return;
  const std::scoped_lock lock(left_->mutex_);
  left_->occupy_slot();
  computing_for = left_;
}

}  // namespace hcompress::engine
