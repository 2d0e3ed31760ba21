// The tiers above one destination, as they stand now: the HCompress paper's system monitor.
#pragma once

#include "engine/select/placement.h"
#include "tiers/store/tier.h"

namespace hcompress::engine {

// Until a tier's first write has been timed.
inline constexpr double kUntriedBandwidth = 2e9;
// For a destination that cannot be measured, or has not been yet.
inline constexpr double kUnknownDestinationBandwidth = 100e6;
inline constexpr uint64_t kWrittenBeforeProbe = uint64_t{32} << 20;

// Any thread may call any member, but a forked child must make its own. Tiers and measurements are shared with the
// process's other monitors.
class SystemMonitor {
 public:
  // `destination` is a directory. Where it is empty the data stays in the tiers, and none is skipped as too slow.
  SystemMonitor(const config::Config& config, std::string destination, int rank,
                tiers::Storage& storage = tiers::default_storage());

  const tiers::Tiers& tiers() const { return tiers_; }
  // The destination's directory, without a limit.
  std::shared_ptr<tiers::Tier> spill_tier() const;

  // One for each tier, then the destination; without prices. A tier that is failing, or is no faster than the
  // destination, has no free bytes.
  std::vector<Level> levels(tiers::Owner owner = tiers::kNobody);
  double destination_bandwidth();
  // For a job that may turn out too small to be worth a probe: the destination then counts as a usual one until the
  // process has written so much that the probe costs next to nothing.
  void put_off_probe() { is_probe_put_off_ = true; }
  static void count_written(size_t bytes);
  // For processes that share a probe. The first gives 0 if this one has written little, and is not about to write much.
  // After the second, it makes none by itself.
  double probe_if_worthwhile(uint64_t expected_bytes);
  void assume_destination(double bandwidth) { assumed_bandwidth_ = bandwidth; }

 private:
  double probe();

  std::string destination_;
  std::optional<double> stated_bandwidth_;
  tiers::Storage& storage_;
  tiers::Tiers tiers_;
  bool is_probe_put_off_ = false;
  std::atomic<double> assumed_bandwidth_ = 0;
  std::once_flag measured_;
  double measured_bandwidth_ = 0;
};

}  // namespace hcompress::engine
