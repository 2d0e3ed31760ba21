#pragma once

#include <algorithm>
#include <ctime>
#include <utility>

namespace hcompress::engine {

// The calling thread's own processor time, which a busy machine does not inflate.
class Stopwatch {
 public:
  // Seconds since the last lap, or the start; above 0.
  double lap() {
    const double start = std::exchange(last_, now());
    return std::max(last_ - start, 1e-8);
  }

 private:
  static double now() {
    timespec time{};
    if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0) return 0;
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  }

  double last_ = now();
};

}  // namespace hcompress::engine
