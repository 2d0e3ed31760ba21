// Where one process puts the encoded bytes of one file: its tiers, then memory, then the file's own directory.
#pragma once

#include <mutex>

#include "engine/hierarchy.h"
#include "engine/staged.h"
#include "engine/staging_report.h"

namespace hcompress::engine {

// Any thread may call any member, but a forked child must make its own.
class Shelves {
 public:
  Shelves(const config::Config& config, const std::string& file, int rank, tiers::Storage* storage);

  tiers::Owner owner() const { return owner_; }
  Hierarchy& hierarchy() { return hierarchy_; }
  std::vector<Level> levels() { return hierarchy_.levels(owner_); }

  // A piece may be larger than predicted, or another writer quicker. What its own tier cannot take goes on down, and
  // in the end stays in memory.
  void store(EncodedPiece piece, Replica& replica);
  // For bytes that are already encoded. Storing carries on down from the first tier that placement uses.
  void place_and_store(EncodedPiece piece, Replica& replica);
  // Throws std::runtime_error with the cause.
  Replica::Part spill(ByteView bytes);

  // The tiers that could take one more replica, best first: a shared one, unless there is a replica on one already.
  std::vector<size_t> levels_for_replica(const std::vector<Replica>& replicas);
  // Both give nothing if that tier is full or failing.
  std::optional<Replica::Part> store_replica(ByteView bytes, size_t level);
  std::optional<Replica::Part> store_moved(ByteView bytes, size_t level);
  // Adds copies of `exact` until there are `wanted` replicas, or no tier has room.
  void replicate(ByteView exact, uint32_t wanted, std::vector<Replica>& replicas);

  void count_chunk(size_t raw_size, size_t stored_size, const EngineSeconds& seconds);
  StagingReport report();

 private:
  std::optional<Replica::Part> write(tiers::Tier& tier, size_t level, ByteView bytes, uint64_t TierUse::* counter);
  bool store_in(size_t level, const EncodedPiece& piece, Replica& replica);
  void count_candidate(size_t level, const EncodedPiece& piece);

  const tiers::Owner owner_ = tiers::new_owner();
  const std::string file_;
  const bool will_sync_;
  Hierarchy hierarchy_;
  std::mutex mutex_;
  StagingReport report_;
};

}  // namespace hcompress::engine
