#include "config/environment.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sched.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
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

// Negative if it is not set to one.
int whole_number(const char* name) {
  const std::string text = variable(name);
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The launcher's word on the ranks of this host serves also where each writes a file of its own.
size_t usable_cores() {
  static const size_t kShareOfHost = [] {
    const size_t ranks = job_rank().on_this_host;
    return std::max<size_t>(1, (std::thread::hardware_concurrency() + ranks / 2) / ranks);
  }();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return std::min<size_t>(CPU_COUNT(&allowed), kShareOfHost);
#endif
  return kShareOfHost;
}

}  // namespace

std::string variable(const char* name) {
#ifdef _WIN32
  // getenv sees only our own C runtime's copy, and the program may have another.
  std::string value(GetEnvironmentVariableA(name, nullptr, 0), '\0');
  const size_t length = GetEnvironmentVariableA(name, value.data(), value.size());
  return length < value.size() ? value.substr(0, length) : "";
#else
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
#endif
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

JobRank job_rank() {
  // A batch script of Slurm has no step. The shell of `srun --pty` has one whose other tasks run nothing of the user's.
  const char* step_size = variable("SLURM_PTY_PORT").empty() ? "SLURM_STEP_NUM_TASKS" : "";
  const std::array<std::array<const char*, 3>, 5> launchers{{
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
      {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"},
      {"PMIX_RANK", "", ""},
      {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
      {"SLURM_PROCID", step_size, "SLURM_STEP_TASKS_PER_NODE"},
  }};
  int index = -1;
  for (const auto& [rank, size, local_size] : launchers) {
    if (index < 0) index = whole_number(rank);
    if (index >= 0 && index == whole_number(rank) && index < whole_number(size)) {
      return {index, whole_number(size), std::max(1, whole_number(local_size))};
    }
  }
  return {std::max(0, index)};
}

}  // namespace hcompress::config
