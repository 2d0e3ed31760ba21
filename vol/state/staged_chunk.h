// Whole chunks in the tiers, or on their way there.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "engine/commit/staged_file.h"
#include "engine/staging/chunk_format.h"

namespace hcompress::vol {

class StagedChunk;

// How to compress one dataset's chunks.
struct Coding {
  std::shared_ptr<const engine::ChunkFormat> format;
  engine::Redundancy redundancy{};
};

// One file's way into the tiers.
class Staging {
 public:
  Staging(const config::Config& config, const std::string& file, int rank)
      : stager_(std::make_shared<engine::Stager>(config, file, rank)) {}

  engine::Stager& stager() { return *stager_; }
  const std::shared_ptr<engine::Stager>& shared_stager() const { return stager_; }
  engine::StagedFile* staged_file() const { return staged_file_.get(); }
  bool is_inherited() const { return mark_.is_inherited(); }
  // Both while no worker is staging. The second is for a forked child that starts to write.
  void open(std::shared_ptr<tiers::File> file);
  void take_over();

  // Any thread may call it.
  engine::Staged stage(ByteView elements, const Coding& coding);

  // Takes note if a finished chunk is held in memory because no tier had room.
  void count_overflow(const std::shared_ptr<StagedChunk>& chunk);
  bool is_overflowing() const;
  void spill_overflow();
  void forget_overflow();

  // Whether that much more is so little, in a program that flushes so often, that threads and tiers only cost time.
  bool is_about_to_be_flushed(size_t raw_size) const;
  void count_flush(double sync_seconds);
  engine::FileOutcome with_flushes(engine::FileOutcome outcome) const {
    outcome.flushes = flushes_;
    outcome.sync_seconds = sync_seconds_;
    return outcome;
  }

 private:
  std::shared_ptr<engine::Stager> stager_;
  std::shared_ptr<engine::StagedFile> staged_file_;
  config::ForkMark mark_;
  std::vector<std::weak_ptr<StagedChunk>> overflowed_;
  size_t overflow_ = 0;
  std::atomic<size_t> raw_bytes_since_flush_ = 0;
  std::atomic<unsigned> small_flushes_ = 0;  // in a row
  uint64_t flushes_ = 0;
  double sync_seconds_ = 0;
};

class StagedChunk {
 public:
  explicit StagedChunk(engine::Staged staged) : staged_(std::move(staged)) {}
  // Starts compressing on a worker.
  StagedChunk(std::shared_ptr<Staging> staging, Buffer raw, const Coding& coding);

  bool is_ready() const;
  // Waits. The raw bytes are kept until this has succeeded: where the worker failed, or was left behind by a fork, this
  // does its work. Any thread may call it.
  engine::Staged& get();

 private:
  struct Job;
  std::shared_ptr<Job> job_;  // under fork_safe_mutex()
  engine::Staged staged_;
};

// Bounds the memory of the chunks that writes have left for the workers.
class InFlight {
 public:
  // Waits for room first.
  std::shared_ptr<StagedChunk> start(const std::shared_ptr<Staging>& staging, Buffer raw, const Coding& coding);
  // Waits for one file's chunks, the ones that later writes replaced included.
  void forget(const Staging& staging) noexcept;

 private:
  struct Entry {
    std::shared_ptr<StagedChunk> chunk;
    std::shared_ptr<Staging> staging;
    size_t bytes;
  };

  std::deque<Entry> entries_;
  size_t bytes_ = 0;
};

}  // namespace hcompress::vol
