// Compresses chunks into the tiers, and keeps them there until they are released.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codecs/bytes.h"
#include "codecs/layout.h"
#include "config/config.h"
#include "engine/options.h"
#include "engine/tiered_encoder.h"
#include "tiers/storage.h"

namespace hcompress::engine {

// Owns staged bytes: destroying it, or assigning to it, frees their room. It may outlive its Stager. Any number of
// threads may read one at once. In a forked child, destroying one leaves the parent's bytes alone.
class Staged {
 public:
  Staged();
  Staged(Staged&& other) noexcept;
  Staged& operator=(Staged&& other) noexcept;
  ~Staged();

  size_t size() const { return size_; }
  // The bytes for which no tier had room, and which this holds in memory instead. Above zero, the tiers are full:
  // drain soon, this included, or else call Stager::spill.
  size_t overflow() const;

  // Both verify a checksum, and throw std::runtime_error naming the tier if it lost or changed the bytes.
  Buffer read() const;
  void read(MutableBytes out) const;  // of size() bytes

 private:
  friend class Stager;
  struct Part;
  void append(Part part);

  std::vector<Part> parts_;
  size_t size_ = 0;
};

struct TierUse {
  std::string name;  // a tier's, "destination" for overflow, or "spill" for the overflow that was then spilled
  uint64_t stored_bytes = 0;
  double write_seconds = 0;
  std::map<std::string, uint64_t> raw_bytes_by_candidate;  // "transform+codec"; opaque bytes are not listed
};

// Totals since the Stager was made; releasing does not lower them.
struct StagingReport {
  uint64_t chunks = 0;
  uint64_t raw_bytes = 0;     // of those chunks
  uint64_t stored_bytes = 0;  // likewise
  EngineSeconds seconds;
  std::vector<TierUse> tiers;  // the configured ones in order, then "destination" and "spill"

  // One line.
  std::string to_json(const std::string& file, int rank) const;
};

// The options that the configuration gives a dataset which has no filter of its own.
Options options_for(const config::Config& config, std::string_view dataset_path);

// Throws std::invalid_argument if the configuration names an unknown codec or transform, or asks for replicas.
void validate(const config::Config& config);

// One for each open file. Making one is cheap and touches no directory: the tiers, their measurements and the learned
// model belong to the process. Any thread may call any member, also in a forked child.
class Stager {
 public:
  // `file` is where the data will be drained to, and `rank` fills in {rank}. Throws as validate does.
  Stager(const config::Config& config, const std::string& file, int rank = 0,
         tiers::Storage& storage = tiers::posix_storage());
  Stager(const Stager&) = delete;
  Stager& operator=(const Stager&) = delete;
  // If anything was staged, logs the report, and appends it as a line of JSON to the file that HCOMPRESS_REPORT names.
  ~Stager();

  // The result reads back as a stored chunk, for engine::decompress or the native file. A tier that is full or failing
  // is passed over, so neither is an error: see Staged::overflow. A large chunk is spread over the worker pool.
  Staged stage(ByteView chunk, const codecs::Layout& layout, const Options& options);
  // The result reads back as engine::compress gives it, whatever the tiers and the learned model.
  Staged stage_as_filter(ByteView chunk, const codecs::Layout& layout, const Options& options);
  // The result reads back as `bytes`.
  Staged stage_bytes(ByteView bytes);
  // Moves the overflow into a temporary file beside the destination; no other thread may be reading `staged`. Throws
  // std::runtime_error if that fails, and `staged` stays whole.
  void spill(Staged& staged);

  // Tells later placements how long a drain took, sync included. Optional.
  void record_drain(uint64_t bytes, double seconds);

  StagingReport report() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace hcompress::engine
