// Where one process puts the encoded bytes of one file: its tiers, then memory, then the file's own directory.
#pragma once

#include <future>
#include <mutex>

#include "engine/staging/staged.h"
#include "engine/staging/staging_report.h"
#include "engine/staging/system_monitor.h"

namespace hcompress::engine {

// Raw streams that are on their way to a tier while the rest of their piece is compressed, as in ISOBAR.
struct EarlyWrite {
  size_t offset = 0;  // in the piece
  std::shared_ptr<const Buffer> bytes;
  std::future<std::optional<Replica::Part>> part;

  EarlyWrite() = default;
  EarlyWrite(EarlyWrite&&) = default;
  EarlyWrite& operator=(EarlyWrite&&) = default;
  ~EarlyWrite() {
    if (part.valid()) part.wait();
  }
};

// Any thread may call any member, but a forked child must make its own.
class TierWriter {
 public:
  TierWriter(const config::Config& config, const std::string& file, int rank, tiers::Storage* storage,
             bool shares_segments);

  tiers::Owner owner() const { return owner_; }
  SystemMonitor& monitor() { return monitor_; }
  std::vector<Level> levels() { return monitor_.levels(owner_); }

  // A piece may be larger than predicted, or another writer quicker. What its own tier cannot take goes on down, and
  // in the end stays in memory.
  void store(EncodedPiece piece, Replica& replica);
  // Keeps it in memory instead, unless the process has much there already. Gives whether it did.
  bool pass(const EncodedPiece& piece, Replica& replica);
  // Starts nothing unless that tier is slow, has room to spare, and would otherwise wait.
  EarlyWrite start_early(const RawStreams& streams);
  void store(const EncodedPiece& piece, EarlyWrite early, Replica& replica);
  // The first level that placement uses for bytes that are already encoded.
  size_t place(size_t size);
  Replica::Part in_memory(ByteView bytes) const;
  // Throws std::runtime_error with the cause.
  Replica::Part spill(ByteView bytes);

  // The tiers that could take one more replica, first those that are a failure domain of their own. This host is one,
  // and each shared tier or server another.
  std::vector<size_t> levels_for_replica(const std::vector<Replica>& replicas, const Redundancy& redundancy);
  // For another host's chunk. Nothing unless a directory of this host has room.
  std::optional<Replica::Part> store_partner_copy(ByteView bytes);
  // Both give nothing if that tier is full or failing.
  std::optional<Replica::Part> store_replica(ByteView bytes, size_t level);
  std::optional<Replica::Part> store_moved(ByteView bytes, size_t level);
  // Adds copies of `exact` until there are as many as are wanted, or no tier has room.
  void replicate(ByteView exact, const Redundancy& redundancy, std::vector<Replica>& replicas);

  void count_chunk(size_t raw_size, size_t stored_size, const EngineSeconds& seconds);
  void count_saving(size_t bytes);
  StagingReport report();

 private:
  std::optional<Replica::Part> write(tiers::Tier& tier, size_t level, ByteView bytes, uint64_t TierUse::* counter);
  bool store_in(size_t level, const EncodedPiece& piece, Replica& replica);
  void count_candidate(size_t level, const EncodedPiece& piece);

  const tiers::Owner owner_;
  const std::string file_;
  const bool will_sync_;
  SystemMonitor monitor_;
  std::mutex mutex_;
  StagingReport report_;
};

}  // namespace hcompress::engine
