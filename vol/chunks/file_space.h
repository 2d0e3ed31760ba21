// Where a file has room for new versions of its chunks. A chunk is never overwritten while the file on disk points to
// it, so the connector takes the old room from HDF5, which would reuse it at once, and keeps it until the next commit.
#pragma once

#include <vector>

#include "tiers/store/free_extents.h"
#include "vol/chunks/geometry.h"
#include "vol/chunks/identity.h"

namespace hcompress::vol {

// Addresses count from the start of the file. With ranks, each makes the same calls and gets the same answers.
class FileSpace {
 public:
  struct Chunk {
    Token dataset;
    Coords origin;
    uint64_t size;
    size_t raw_size;
  };
  struct Move {
    Chunk chunk;
    uint64_t from;
    uint64_t to;
  };

  FileSpace() = default;
  // Without `steers`, all is left to HDF5, as it must be where HDF5 keeps pages or its own lists in the file.
  FileSpace(uint64_t committed_size, bool steers) : committed_size_(committed_size), steers_(steers) {}

  uint64_t committed_size() const { return committed_size_; }
  bool steers() const { return steers_; }
  // Whether the file on disk is known not to use that range.
  bool is_fresh(uint64_t address, uint64_t size) const;
  const tiers::FreeExtents& holes() const { return holes_; }
  bool is_in_use() const { return is_in_use_; }

  // `end` is the file's. The result may reach beyond it.
  uint64_t allocate(uint64_t size, uint64_t alignment, uint64_t end);
  void free(uint64_t address, uint64_t size);
  void add_hole(uint64_t address, uint64_t size);
  // Gives the file's new end.
  uint64_t trim(uint64_t end) { return holes_.take_before(end); }

  // For compaction, which must not meet a dataset that has been deleted.
  void note_chunk(uint64_t address, Chunk chunk);
  void forget_chunks() { chunks_.clear(); }
  // The moves into holes after which the file is notably shorter, if any. Their targets are set aside.
  std::vector<Move> plan_compaction(uint64_t end);

  void note_commit(uint64_t size, tiers::FreeExtents free_in_hdf5);
  // After a commit of which it is not known how far it got: nothing is fresh until the next.
  void distrust() { is_in_doubt_ = true; }

 private:
  uint64_t committed_size_ = 0;
  tiers::FreeExtents holes_;
  tiers::FreeExtents retired_;        // holes from the next commit on
  tiers::FreeExtents given_out_;      // of the holes, since the last commit
  tiers::FreeExtents free_in_hdf5_;   // at the last commit
  std::map<uint64_t, Chunk> chunks_;  // some of those nearest to the end, by address
  bool steers_ = false;
  bool is_in_use_ = false;
  bool is_in_doubt_ = false;
};

}  // namespace hcompress::vol
