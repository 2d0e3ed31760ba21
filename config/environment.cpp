#include "config/environment.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

namespace hcompress::config {
namespace {

// Never freed, since a thread may still be looking at an older one. There is a new one only after a change.
struct Copy {
  Environment environment;
  const Copy* older;
};

std::atomic<const Copy*> newest = nullptr;

size_t usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void read_environment() {
  Environment now{variable("HCOMPRESS_LOG"), variable("HCOMPRESS_REPORT"), variable("HCOMPRESS_THREADS"),
                  usable_cores()};
  const Copy* known = newest;
  if (known == nullptr || known->environment != now) newest = new Copy{std::move(now), known};
}

const Environment& environment() {
  if (newest == nullptr) [[unlikely]] {
    read_environment();
  }
  return newest.load()->environment;
}

}  // namespace hcompress::config
