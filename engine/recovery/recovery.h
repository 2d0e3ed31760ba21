// Completes a native file from what other processes left in the tiers, whether they closed it or died.
//
// It trusts the file's chunk index together with the journal: a chunk is filled only where both give the same extent,
// and a chunk that the file already has in good order is never touched.
#pragma once

#include "engine/recovery/staged_reads.h"

namespace hcompress::engine {

// The native file as HDF5 sees it. All may throw std::runtime_error.
class ChunkIndex {
 public:
  struct Extent {
    uint64_t address = 0;
    uint64_t size = 0;
    bool is_filtered = true;
  };

  struct Marked {
    ChunkKey key;
    MarkerName name;
    std::string host{};  // empty where the chunk does not say
  };

  struct Dataset {
    std::string path;
    tiers::Coordinates shape;
    tiers::Coordinates chunk_shape;
  };

  virtual ~ChunkIndex() = default;
  // HDF5 refuses a file that still says that it is open for writing. Without `is_certain`, a SWMR writer is spared.
  virtual void clear_write_flag(tiers::File& file, bool is_certain) = 0;
  virtual void open(bool writable) = 0;
  virtual void close() = 0;
  // These two give nothing if the file has no such thing.
  virtual std::optional<Dataset> describe(const tiers::DatasetToken& dataset) = 0;
  virtual std::optional<Extent> find(const ChunkKey& key) = 0;
  virtual void replace(const ChunkKey& key, ByteView stored) = 0;
  virtual std::vector<Marked> find_markers(tiers::File& file) = 0;
  // A sentence for each dataset that does not open or lies beyond the file's end. With `reads_chunks`, also for each
  // with a chunk of our filter or deflate whose checksums fail.
  virtual std::vector<std::string> find_damage(tiers::File& file, bool reads_chunks) = 0;
};

struct MissingRegion {
  std::string dataset;
  tiers::Coordinates start;
  tiers::Coordinates count;
  std::string cause;
};

struct RecoveryReport {
  uint64_t filled_chunks = 0;
  uint64_t filled_bytes = 0;
  std::vector<ChunkIndex::Marked> on_other_hosts;
  std::vector<MissingRegion> elsewhere;  // the same, each with its host for a cause
  std::vector<MissingRegion> missing;
  std::vector<std::string> problems;  // with no region of their own

  std::string to_json() const;
};

// How many of these chunks each host has. The name is empty for those whose host no chunk names.
std::map<std::string, uint64_t> count_by_host(const std::vector<ChunkIndex::Marked>& markers);

struct RecoveryOptions {
  // Also looks at every chunk of the file, which finds what is lost, and the data of a file that was copied.
  bool is_thorough = false;
  // Bytes done and in all. It may throw to stop.
  std::function<void(uint64_t, uint64_t)> progress = [](uint64_t, uint64_t) {};
};

// Staged data is removed once the synced file has no more use for it. Throws std::runtime_error if the file cannot be
// opened or written.
RecoveryReport recover(const std::string& path, const tiers::Catalog& catalog, ChunkIndex& index,
                       const RecoveryOptions& options);

}  // namespace hcompress::engine
