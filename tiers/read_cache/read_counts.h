// How much has been read from each range of one version of a file, by all the processes that share the tiers.
#pragma once

#include <unordered_map>

#include "tiers/read_cache/cache_file.h"

namespace hcompress::tiers {

// Not thread-safe. Trouble with a tier loses counts, and nothing else.
class ReadCounts {
 public:
  // The arguments must outlive this.
  ReadCounts(const FileVersion& version, const Tiers& tiers);

  // How many times over the range has been read.
  double reads(const FileRange& range) const;
  void count(const FileRange& range, uint64_t bytes);
  // Leaves one file in the place of those that it finds, and learns their counts.
  void save();

 private:
  using Counts = std::unordered_map<uint64_t, uint64_t>;  // bytes, by address

  bool write(Tier& tier) const;

  const FileVersion& version_;
  const Tiers& tiers_;
  Counts known_;
  Counts unsaved_;
  double most_reads_ = 0;
};

}  // namespace hcompress::tiers
