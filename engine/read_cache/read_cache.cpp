#include "engine/read_cache/read_cache.h"

#include "config/log.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/staging/system_monitor.h"

namespace hcompress::engine {
namespace {

using namespace std::chrono_literals;

// A replica is encoded and written once, and is expected to be read and decoded eight times.
constexpr config::Weights kWeights{.compress = 1, .decompress = 8, .ratio = 9};
// A read of less than this part of a range is quicker from the file than decoding all of it.
constexpr uint64_t kSmallPart = 16;
// More than the headers of a chunk that does not compress, with those of a new pack.
constexpr uint64_t kOverhead = 8 << 10;

tiers::Tiers tiers_above_destination(const config::Config& config, int rank, tiers::Storage& storage) {
  tiers::Tiers all = SystemMonitor(config, "", rank, storage).tiers();
  std::erase_if(all, [&](const auto& tier) {
    return tier->settings().bandwidth && tier->settings().bandwidth <= config.destination_bandwidth;
  });
  return all;
}

}  // namespace

ReadCache::ReadCache(const config::Config& config, tiers::FileVersion version, int rank, tiers::Storage* storage)
    : version_(std::move(version)),
      after_reads_(config.hot_after_reads),
      learning_(config.learning),
      // Measuring it would mean writing beside the file.
      destination_bandwidth_(config.destination_bandwidth.value_or(kUnknownDestinationBandwidth)),
      options_{config::Priority::balanced, kWeights, {}, config.compression.codec, config.compression.transform},
      unplaced_bytes_(version_.size()),
      tiers_(tiers_above_destination(config, rank, *storage)),
      counts_(version_, tiers_),
      next_save_(Clock::now() + 1s) {
  const std::string current = tiers::evictable_prefix() + version_.name();
  for (const auto& tier : tiers_) {
    packs_.emplace_back(version_, *tier);
    for (const tiers::Entry& entry : list_cache_files(*tier, tiers::evictable_prefix() + version_.name_of_path())) {
      if (!entry.name.starts_with(current) && version_.is_current()) remove_cache_file(*tier, entry.name);
    }
  }
  refresh();
}

ReadCache::~ReadCache() {
  try {
    if (!is_current()) return;
    for (tiers::CachePacks& packs : packs_) packs.flush(true);
    counts_.save();
  } catch (const std::exception& error) {
    config::log_warning("the reads of ", version_.path(), " were not counted: ", error.what());
  }
  config::log_info(version_.path(), ": ", bytes_from_replicas_, " bytes were read from hot replicas, and ",
                   bytes_from_file_, " from the file");
}

bool ReadCache::is_current() {
  if (!is_discarded_ && !version_.is_current()) discard();
  return !is_discarded_;
}

ReadCache::Visit ReadCache::visit(const tiers::FileRange& range, uint64_t wanted, uint64_t raw_size) {
  // A second read in a row is taken for a walk through the range.
  const bool is_worth_whole = std::exchange(last_visited_, range) == range || wanted >= range.size / kSmallPart;
  const double reads = counts_.reads(range) + static_cast<double>(wanted) / static_cast<double>(range.size);
  Visit visit;
  if (is_worth_whole) {
    const bool is_hot = reads > after_reads_ - 1;
    size_t tier = read_replica(range, reads, visit.replica);
    if (is_hot && visit.replica.empty() && Clock::now() >= next_refresh_) {
      refresh();
      tier = read_replica(range, reads, visit.replica);
    }
    if (is_hot) visit.target = choose_target(reads, raw_size, tier);
  }
  const uint64_t taken = visit.target || !visit.replica.empty() ? range.size : wanted;
  counts_.count(range, taken);
  (visit.replica.empty() ? bytes_from_file_ : bytes_from_replicas_) += taken;
  return visit;
}

Buffer ReadCache::encode(ByteView elements, const codecs::Layout& layout, const Target& target) const {
  const Adaptation adaptation = Adaptation::to(learning_, [&] { return std::vector{Level{target.bandwidth}}; });
  return ChunkEncoder(elements, layout, with_overridden_weights(options_)).to_buffer(&adaptation);
}

void ReadCache::add(const tiers::FileRange& range, ByteView replica, const Target& target) {
  // Another process may have been reading the same.
  if (Clock::now() >= next_refresh_) refresh();
  for (size_t tier = target.tier; tier < target.end_of_tiers; ++tier) {
    if (!packs_[tier].size_of(range) && !packs_[tier].add(range, target.reads, replica)) continue;
    unplaced_bytes_ -= std::min(unplaced_bytes_, range.size);
    return;
  }
}

// Counts are saved now and then, since a program may run for long, or end without closing its file.
void ReadCache::flush() {
  for (tiers::CachePacks& packs : packs_) packs.flush();
  const Clock::time_point start = Clock::now();
  if (is_discarded_ || start < next_save_) return;
  counts_.save();
  next_save_ = Clock::now() + tiers::pause_after(start, 1s);
}

void ReadCache::discard() {
  is_discarded_ = true;
  for (tiers::CachePacks& packs : packs_) {
    packs.flush(true);
    for (const tiers::Entry& entry : list_cache_files(packs.tier(), tiers::evictable_prefix() + version_.name()))
      remove_cache_file(packs.tier(), entry.name);
  }
}

void ReadCache::refresh() {
  const Clock::time_point start = Clock::now();
  for (tiers::CachePacks& packs : packs_) packs.refresh();
  next_refresh_ = Clock::now() + tiers::pause_after(start, 10ms);
}

// Gives the fastest tier with a healthy one, or else the number of tiers.
size_t ReadCache::read_replica(const tiers::FileRange& range, double reads, Buffer& replica) {
  for (size_t tier = 0; tier < packs_.size(); ++tier) {
    const std::optional<uint64_t> size = packs_[tier].size_of(range);
    if (!size) continue;
    Buffer bytes(*size);
    if (!packs_[tier].read(range, reads, bytes)) continue;
    replica = std::move(bytes);
    return tier;
  }
  return packs_.size();
}

std::optional<ReadCache::Target> ReadCache::choose_target(double reads, uint64_t raw_size, size_t end_of_tiers) const {
  const uint64_t size = raw_size + kOverhead;
  for (size_t tier = 0; tier < end_of_tiers; ++tier) {
    if (tiers_[tier]->evictable_room(size, reads) == size)
      return Target{tier, end_of_tiers, marginal_bandwidth(tier, reads), reads};
  }
  return std::nullopt;
}

// A byte that is saved in a tier which will fill up makes room for one from the tier where the file would end.
double ReadCache::marginal_bandwidth(size_t tier, double reads) const {
  double bandwidth = std::numeric_limits<double>::infinity();
  for (uint64_t rest = unplaced_bytes_; tier < tiers_.size(); ++tier) {
    bandwidth = std::min(bandwidth, tiers_[tier]->usual_bandwidth().value_or(kUntriedBandwidth));
    rest -= tiers_[tier]->evictable_room(rest, reads);
    if (rest == 0) return bandwidth;
  }
  return std::min(bandwidth, destination_bandwidth_);
}

}  // namespace hcompress::engine
