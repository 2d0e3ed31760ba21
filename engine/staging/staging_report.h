// What one process staged for one file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/encode/chunk_encoder.h"

namespace hcompress::engine {

struct TierUse {
  std::string name;  // a tier's, "destination" for overflow, or "spill" for the overflow that was then spilled
  uint64_t stored_bytes = 0;
  double write_seconds = 0;
  std::map<std::string, uint64_t> raw_bytes_by_candidate;  // "transform+codec"; opaque bytes are not listed
  uint64_t replica_bytes = 0;                              // beyond stored_bytes, which counts each chunk once
  uint64_t moved_in_bytes = 0;                             // likewise, from a faster tier
  uint64_t early_bytes = 0;                                // written while the rest of their slab was compressed
};

// The whole file, as it was closed.
struct FileOutcome {
  uint64_t file_bytes = 0;
  int64_t saved_bytes = 0;  // by our filter since it was opened, on all ranks together
  bool is_new = false;
  uint64_t flushes = 0;     // before the close
  double sync_seconds = 0;  // in those, on this rank
  std::string notice{};     // for the user, on why nothing was compressed

  // Even if nothing was staged.
  bool is_notable() const { return saved_bytes != 0 || sync_seconds >= 0.1 || !notice.empty(); }
};

// Totals; releasing does not lower them.
struct StagingReport {
  uint64_t chunks = 0;
  uint64_t raw_bytes = 0;          // of those chunks
  uint64_t stored_bytes = 0;       // likewise
  uint64_t saved_later_bytes = 0;  // by compressing harder on the way to the destination
  EngineSeconds seconds;
  std::vector<TierUse> tiers;  // the configured ones in order, then "destination" and "spill"
  FileOutcome outcome{};

  // One line.
  std::string to_json(const std::string& file, int rank) const;
  // If anything was staged, logs this, and appends it as a line of JSON to the file that HCOMPRESS_REPORT names.
  void publish(const std::string& file, int rank) const;
};

}  // namespace hcompress::engine
