#include "engine/staging/system_monitor.h"

#include <sys/stat.h>

#include "config/log.h"
#include "tiers/store/probe.h"

namespace hcompress::engine {
namespace {

// A tier loses its place in the user's order only when the next is this many times as fast.
constexpr double kOvertakingFactor = 3;
// Passing over the last tier means draining, which a moment's crowding is no reason for: a tier that is stated to be
// faster than the destination must turn out this many times slower.
constexpr double kCrowdingFactor = 8;
// Shorter queues come and go with the worker threads.
constexpr double kNotableWait = 5e-3;

std::atomic<uint64_t> written_bytes = 0;

// What a process's monitors share.
template <typename Key, typename Value>
struct Registry {
  std::mutex mutex;
  std::map<Key, Value> values;
};

std::shared_ptr<tiers::Tier> open_tier(config::Tier settings, int rank, tiers::Storage& storage) {
  settings.path = settings.directory(rank);
  // Another storage may not outlive its monitor.
  if (&storage != &tiers::default_storage()) return config::make_process_owned<tiers::Tier>(settings, rank, storage);
  auto& by_path = config::process_wide<Registry<std::string, std::shared_ptr<tiers::Tier>>>();
  const std::scoped_lock lock(by_path.mutex);
  std::shared_ptr<tiers::Tier>& tier = by_path.values[settings.path];
  if (!tier || tier->settings() != settings) tier = config::make_process_owned<tiers::Tier>(settings, rank);
  return tier;
}

// A file system is probed once in a process, however many files are written to it.
double probe_once(tiers::Storage& storage, const std::string& directory) {
  struct stat status{};
  const dev_t device = stat(directory.c_str(), &status) == 0 ? status.st_dev : 0;
  auto& by_device = config::process_wide<Registry<dev_t, double>>();
  const std::scoped_lock lock(by_device.mutex);
  double& bandwidth = by_device.values[device];
  if (bandwidth != 0) return bandwidth;
  try {
    bandwidth = tiers::probe(storage, directory, 0.01, 4 << 20).bandwidth;
    config::log_info("the destination ", directory, " takes ", bandwidth / 1e6, " MB/s");
  } catch (const std::system_error& error) {
    config::log_warning("assuming 100 MB/s for the destination: ", error.what());
    bandwidth = kUnknownDestinationBandwidth;
  }
  return bandwidth;
}

}  // namespace

SystemMonitor::SystemMonitor(const config::Config& config, std::string destination, int rank, tiers::Storage& storage)
    : destination_(std::move(destination)), stated_bandwidth_(config.destination_bandwidth), storage_(storage) {
  for (const config::Tier& tier : config.tiers) tiers_.push_back(open_tier(tier, rank, storage));
}

std::shared_ptr<tiers::Tier> SystemMonitor::spill_tier() const {
  return open_tier({"spill", destination_, tiers::kNoLimit, {}}, 0, storage_);
}

void SystemMonitor::count_written(size_t bytes) { written_bytes += bytes; }

double SystemMonitor::probe() {
  std::call_once(measured_, [this] { measured_bandwidth_ = probe_once(storage_, destination_); });
  return measured_bandwidth_;
}

double SystemMonitor::probe_if_worthwhile(uint64_t expected_bytes) {
  if (stated_bandwidth_) return *stated_bandwidth_;
  return std::max(written_bytes.load(), expected_bytes) < kWrittenBeforeProbe ? 0 : probe();
}

double SystemMonitor::destination_bandwidth() {
  if (stated_bandwidth_) return *stated_bandwidth_;
  if (assumed_bandwidth_ > 0) return assumed_bandwidth_;
  const bool is_early = is_probe_put_off_ && written_bytes < kWrittenBeforeProbe;
  return destination_.empty() || is_early ? kUnknownDestinationBandwidth : probe();
}

std::vector<Level> SystemMonitor::levels(tiers::Owner owner) {
  const double destination = destination_bandwidth();
  std::vector<Level> levels;
  levels.reserve(tiers_.size() + 1);
  double above = std::numeric_limits<double>::infinity();
  for (const auto& tier : tiers_) {
    const tiers::Status status = tier->status(owner);
    Level level{status.bandwidth.value_or(std::max(kUntriedBandwidth, 2 * destination)), tier->settings().latency,
                status.free, tier->settings().capacity};
    const std::optional<double> stated = tier->settings().bandwidth;
    const double at_best = stated ? std::min(*stated, kCrowdingFactor * level.bandwidth) : level.bandwidth;
    if (!destination_.empty() && at_best <= destination) level.free = 0;
    if (level.bandwidth < kOvertakingFactor * above) level.bandwidth = std::min(level.bandwidth, 0.99 * above);
    if (const double wait = status.queued_bytes / level.bandwidth; wait > kNotableWait) level.latency += wait;
    if (level.free > 0) above = level.bandwidth;
    levels.push_back(level);
  }
  levels.push_back({destination});
  return levels;
}

}  // namespace hcompress::engine
