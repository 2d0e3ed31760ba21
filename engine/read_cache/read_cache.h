// Which ranges of a file that is being read gain a replica, in which tier, and with which codec.
#pragma once

#include <deque>

#include "codecs/values/layout.h"
#include "engine/options/options.h"
#include "tiers/read_cache/cache_packs.h"
#include "tiers/read_cache/read_counts.h"

namespace hcompress::engine {

// One process's view of one version of a file. Only encode() is for any thread.
class ReadCache {
 public:
  struct Target {
    size_t tier = 0;
    size_t end_of_tiers = 0;  // from here on, a replica would be no gain
    double bandwidth = 0;     // what a stored byte is worth there
    double reads = 0;
  };
  struct Visit {
    Buffer replica;                // a stored chunk; empty if the file has to be read
    std::optional<Target> target;  // if the range is to be read whole, and given to encode() and add()
  };

  // Removes what the tiers hold of the file's other versions.
  ReadCache(const config::Config& config, tiers::FileVersion version, int rank,
            tiers::Storage* storage = &tiers::default_storage());
  ReadCache(const ReadCache&) = delete;
  ReadCache& operator=(const ReadCache&) = delete;
  ~ReadCache();

  // To be asked before each read. Once the file has changed, it is false for good and the replicas are removed.
  bool is_current();
  // Counts a read that would take `wanted` of the range's bytes from the file. The range decodes to `raw_size` bytes.
  Visit visit(const tiers::FileRange& range, uint64_t wanted, uint64_t raw_size);
  Buffer encode(ByteView elements, const codecs::Layout& layout, const Target& target) const;
  void add(const tiers::FileRange& range, ByteView replica, const Target& target);
  // To be called after each read.
  void flush();
  // Removes all that the tiers hold of this version, and keeps no more.
  void discard();

 private:
  using Clock = tiers::Monitor::Clock;

  void refresh();
  size_t read_replica(const tiers::FileRange& range, double reads, Buffer& replica);
  std::optional<Target> choose_target(double reads, uint64_t raw_size, size_t end_of_tiers) const;
  double marginal_bandwidth(size_t tier, double reads) const;

  const tiers::FileVersion version_;
  const uint32_t after_reads_;
  const config::Learning learning_;
  const double destination_bandwidth_;
  Options options_;
  uint64_t unplaced_bytes_;  // of the file, as if all of it were about to get hot
  const tiers::Tiers tiers_;
  std::deque<tiers::CachePacks> packs_;  // one for each
  tiers::ReadCounts counts_;
  tiers::FileRange last_visited_;
  Clock::time_point next_refresh_;
  Clock::time_point next_save_;
  bool is_discarded_ = false;
  uint64_t bytes_from_replicas_ = 0;
  uint64_t bytes_from_file_ = 0;
};

}  // namespace hcompress::engine
