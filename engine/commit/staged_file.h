// A native file with chunks in the tiers: its commits, and its drain after HDF5 has closed it.
//
// A checkpoint is: record(), mark(), the flush of HDF5's metadata, acknowledge(). The first two concern only chunks
// that stay in the tiers.
#pragma once

#include "engine/commit/tier_migrator.h"
#include "engine/commit/write_back_queue.h"

namespace hcompress::engine {

// Must be owned by a shared_ptr. One thread at a time calls it, except for watch(). A forked child may only find chunks
// in the queue, and inherit().
class StagedFile : public std::enable_shared_from_this<StagedFile> {
 public:
  StagedFile(std::shared_ptr<Stager> stager, std::shared_ptr<tiers::File> file);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const tiers::Identity& identity() const { return destination_->identity(); }
  tiers::File& file() const { return *destination_->file(); }
  WriteBackQueue& queue() const { return *queue_; }
  void watch(const Staged& chunk) { migrator_->watch(chunk); }
  // Fills the urgent chunks: those that are said to be, replace drained ones, or have too few replicas in the tiers.
  void finish_urgent() { queue_->finish_urgent(stager_->config().tiers); }

  // Keeps these chunks of other hosts, synced and in the journal. Gives false, and keeps none, if a tier fails.
  bool keep_copies(std::vector<Reservation> copies);
  void note_copy(QueuedChunk& chunk);

  // The steps of a checkpoint. Without `may_fill`, urgent chunks are recorded too, and not filled at once.
  void record(bool may_fill);
  // Markers in room that the file on disk does not use can wait for the sync before its metadata.
  void mark(bool syncs);
  // `owed_by_all` counts what every process of the file still has to write.
  void acknowledge(uint64_t owed_by_all);
  // Gives false while syncs are off.
  bool sync();
  // For `sync: close`: they are off from the start, until the file is about to be closed.
  void start_syncs();
  DestinationFile& destination() const { return *destination_; }
  void hold_open() { journal_->hold_open(); }

  // Once HDF5 has closed the file. What is left is filled by threads, or else handed over to whoever drains it.
  void close(bool fills) noexcept;
  // For a closed file: waits until this process has done all that it is going to.
  void finish_drain() noexcept;
  void hand_over() noexcept;

  // For a forked child that goes on writing. It fills what its parent had not.
  std::shared_ptr<StagedFile> inherit() const;

 private:
  enum class Phase : uint8_t { open, draining, replicating, handed_over };

  void note_journal_failure(const std::exception& error);

  const std::shared_ptr<Stager> stager_;
  const std::shared_ptr<DestinationFile> destination_;
  const std::shared_ptr<JournalWriter> journal_;
  const std::shared_ptr<TierMigrator> migrator_;
  const std::shared_ptr<WriteBackQueue> queue_;
  const config::ForkMark mark_;
  uint64_t last_marked_id_ = 0;
  bool has_unrecorded_ = false;  // since a tier failed
  std::mutex closing_;
  Phase phase_ = Phase::open;  // under closing_, once threads have the file
};

}  // namespace hcompress::engine
