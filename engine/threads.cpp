#include "engine/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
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

bool is_forked_child() {
  constexpr unsigned long kForkedWithoutExec = 0x40;  // Linux's PF_FORKNOEXEC
  std::ifstream file("/proc/self/stat");
  const std::string status(std::istreambuf_iterator<char>(file), {});
  // The flags are the seventh field after the program's name, which may have any character in it.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < 6; ++field) fields >> skipped;
  unsigned long flags = 0;
  return fields >> flags && (flags & kForkedWithoutExec) != 0;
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
