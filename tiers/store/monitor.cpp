#include "tiers/store/monitor.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
// A small, quick write measures the system call and not the device.
constexpr uint64_t kSmallWrite = 16 << 10;
constexpr double kQuickWrite = 1e-3;
// Writes are added up until they reach either of these.
constexpr uint64_t kSampleBytes = 128 << 10;
constexpr double kSampleSeconds = 10e-3;

}  // namespace

Monitor::Monitor(std::optional<double> stated_bandwidth, double latency)
    : stated_(stated_bandwidth), latency_(latency) {
  samples_.fill(stated_.value_or(0));
}

void Monitor::finish_write(uint64_t bytes, Clock::time_point start, Clock::time_point end) {
  queued_bytes_ -= bytes;
  retry_pause_ = {};
  // Writes that overlap share the device, so the time that they share counts once.
  const Clock::time_point own_start = std::clamp(std::exchange(last_end_, std::max(last_end_, end)), start, end);
  const double seconds = std::max(std::chrono::duration<double>(end - own_start).count() - latency_, 1e-9);
  if (bytes >= kSmallWrite) last_large_end_ = end;
  // Among large writes, a small one only waits for them.
  if (bytes < kSmallWrite && (seconds < kQuickWrite || start < last_large_end_ + 1s)) return;
  sample_bytes_ += bytes;
  sample_seconds_ += seconds;
  if (sample_bytes_ < kSampleBytes && sample_seconds_ < kSampleSeconds) return;

  // After a pause, one sample that is better than the last is believed.
  samples_ = {start >= stale_at_ ? kUnlimited : samples_[1], samples_[2], sample_bytes_ / sample_seconds_};
  sample_bytes_ = 0;
  sample_seconds_ = 0;
  // Trying a slow tier again then costs at most a twentieth of the time.
  stale_at_ = end + std::max<Clock::duration>(250ms, 20 * (end - start));
}

bool Monitor::fail(Clock::time_point now) {
  const bool was_working = retry_pause_ == Clock::duration{};
  if (available(now)) {
    retry_pause_ = std::clamp<Clock::duration>(2 * retry_pause_, 1s, 60s);
    retry_at_ = now + retry_pause_;
  }
  return was_working;
}

std::optional<double> Monitor::bandwidth(Clock::time_point now) const {
  if (now >= stale_at_) return stated_;
  std::array sorted = samples_;
  std::ranges::sort(sorted);
  return std::min(sorted[1], stated_.value_or(kUnlimited));
}

std::optional<double> Monitor::usual_bandwidth() const {
  return stated_ || stale_at_ == Clock::time_point() ? stated_ : bandwidth(Clock::time_point());
}

}  // namespace hcompress::tiers
