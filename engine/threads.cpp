#include "engine/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

namespace hcompress::engine {
namespace {

// New threads inherit the mask, and the host's signals are for the host's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

bool start_detached(std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    std::thread(std::move(body)).detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

pid_t this_process() {
  static pid_t process = [] {
    if (pthread_atfork(nullptr, nullptr, [] { process = getpid(); }) != 0) throw std::bad_alloc();
    return getpid();
  }();
  return process;
}

std::mutex& fork_safe_mutex() {
  static std::mutex& mutex = *[] {
    const auto unlock = [] { fork_safe_mutex().unlock(); };
    if (pthread_atfork([] { fork_safe_mutex().lock(); }, unlock, unlock) != 0) throw std::bad_alloc();
    return new std::mutex;
  }();
  return mutex;
}

}  // namespace hcompress::engine
