// How a tier is doing, judged by the writes that it is given. Other processes' load shows in how long those take.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

namespace hcompress::tiers {

// Not thread-safe. The time is passed in, so that tests need not wait.
class Monitor {
 public:
  using Clock = std::chrono::steady_clock;

  // The tier is never taken for faster than `stated_bandwidth`.
  Monitor(std::optional<double> stated_bandwidth, double latency);

  void start_write(uint64_t bytes) { queued_bytes_ += bytes; }
  void finish_write(uint64_t bytes, Clock::time_point start, Clock::time_point end);
  // Returns whether the tier had been working. It is tried again later, at growing intervals.
  bool fail(Clock::time_point now);
  void abandon_write(uint64_t bytes) { queued_bytes_ -= bytes; }

  bool available(Clock::time_point now) const { return now >= retry_at_; }
  uint64_t queued_bytes() const { return queued_bytes_; }
  // Without recent writes, the stated one or none: a tier that was passed over as slow must get another chance.
  std::optional<double> bandwidth(Clock::time_point now) const;
  // As stated, or else as last measured, however long ago.
  std::optional<double> usual_bandwidth() const;

 private:
  std::optional<double> stated_;
  double latency_;
  uint64_t queued_bytes_ = 0;

  Clock::time_point last_end_;
  Clock::time_point last_large_end_;
  uint64_t sample_bytes_ = 0;
  double sample_seconds_ = 0;
  std::array<double, 3> samples_{};  // oldest first; their median ignores one write that the scheduler held up
  Clock::time_point stale_at_;

  Clock::duration retry_pause_{};
  Clock::time_point retry_at_;
};

}  // namespace hcompress::tiers
