#include "config/fork.h"

#include <pthread.h>

#include <fstream>
#include <sstream>
#include <string>

namespace hcompress::config {
namespace {

struct Forks {
  std::mutex mutex;
  uint32_t count = 0;  // between the first process and this one
};

// Never destroyed.
Forks& forks() {
  static Forks& state = *[] {
#ifndef _WIN32
    const auto in_child = [] {
      ++forks().count;
      forks().mutex.unlock();
    };
    if (pthread_atfork([] { forks().mutex.lock(); }, [] { forks().mutex.unlock(); }, in_child) != 0)
      throw std::bad_alloc();
#endif
    return new Forks;
  }();
  return state;
}

}  // namespace

std::mutex& fork_safe_mutex() { return forks().mutex; }

uint32_t ForkMark::generation() { return forks().count; }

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

}  // namespace hcompress::config
