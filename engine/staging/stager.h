// Compresses chunks into the tiers, and keeps them there until they are released.
#pragma once

#include <string>
#include <string_view>

#include "codecs/values/layout.h"
#include "config/config.h"
#include "config/fork.h"
#include "engine/options/options.h"
#include "engine/staging/tier_writer.h"

namespace hcompress::engine {

// The options that the configuration gives a dataset which has no filter of its own.
Options options_for(const config::Config& config, std::string_view dataset_path);

// Throws std::invalid_argument if the configuration names an unknown codec or transform.
void validate(const config::Config& config);

// One for each open file. Making one is cheap and touches no directory: the tiers, their measurements and the learned
// model belong to the process. Any thread may call any member, also in a forked child.
class Stager {
 public:
  // `file` is where the data will be drained to, and `rank` fills in {rank}. Throws as validate does.
  Stager(const config::Config& config, const std::string& file, int rank = 0,
         tiers::Storage& storage = tiers::default_storage());

  const config::Config& config() const { return config_; }
  const std::string& file() const { return file_; }
  int rank() const { return rank_; }
  tiers::Storage& storage() const { return storage_; }
  TierWriter& tier_writer() { return tier_writer_.get(config_, file_, rank_, &storage_, shares_segments_); }
  // Before the first use. The chunks then cost no descriptor of their own, but can be in no journal.
  void share_segments() { shares_segments_ = true; }
  bool shares_segments() const { return shares_segments_; }
  // Likewise, for a file that is filled as it is written. Its chunks go to a tier only while the destination lags.
  void skip_tiers_if_possible() { skips_tiers_ = true; }

  // The result reads back as a stored chunk, for engine::decompress or the native file. A tier that is full or failing
  // is passed over, so neither is an error: see Staged::overflow. A large chunk is spread over the worker pool.
  Staged stage(ByteView chunk, const codecs::Layout& layout, const Options& options, Redundancy redundancy = {});
  // Whether to stage() rather than stage_as_filter(), for data whose last ratio was this (0: none yet). A file outlives
  // its writing, so a priority other than `fast` adapts only to a destination that calls for at least the filter's
  // effort.
  bool gains_by_adapting(const Options& options, double ratio);
  // The result reads back as engine::compress gives it, whatever the tiers and the learned model.
  Staged stage_as_filter(ByteView chunk, const codecs::Layout& layout, const Options& options,
                         Redundancy redundancy = {});
  // For a whole chunk that took that long to encode. Without `redundancy` it is held as overflow.
  Staged stage_encoded(EncodedPiece chunk, double seconds, std::optional<Redundancy> redundancy);
  // The result reads back as `bytes`.
  Staged stage_bytes(ByteView bytes);
  // Codes the chunk anew, if Staged::may_shrink. Without `may_overflow` it stays as it is unless the tiers have room.
  void compress_harder(const Staged& staged, bool may_overflow);
  // Moves the overflow into a temporary file beside the destination. Throws std::runtime_error if that fails, and
  // `staged` stays whole.
  void spill(const Staged& staged);

  StagingReport report() { return tier_writer().report(); }
  void publish_report(const FileOutcome& outcome) noexcept;

 private:
  const config::Config config_;
  const std::string file_;
  const int rank_;
  tiers::Storage& storage_;
  bool shares_segments_ = false;
  bool skips_tiers_ = false;
  config::PerProcess<TierWriter> tier_writer_;
};

}  // namespace hcompress::engine
