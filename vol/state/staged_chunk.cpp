#include "vol/state/staged_chunk.h"

#include <atomic>

#include "config/fork.h"
#include "config/log.h"
#include "engine/runtime/parallel.h"
#include "vol/chunks/pipeline.h"

namespace hcompress::vol {
namespace {

// Enough to make a drain worth starting.
constexpr size_t kOverflowLimit = size_t{4} << 20;
constexpr size_t kJobOverhead = 1024;
constexpr size_t kSmallFlushBytes = size_t{256} << 10;

}  // namespace

engine::Staged Staging::stage(ByteView elements, const Coding& coding) {
  const bool skips_tiers = is_about_to_be_flushed(elements.size());
  raw_bytes_since_flush_ += elements.size();
  if (skips_tiers) return coding.format->stage_in_memory(*stager_, elements);
  engine::Staged staged = coding.format->stage(*stager_, elements, coding.redundancy);
  if (staged_file_ && (staged.may_shrink() || !staged.is_in_memory())) staged_file_->watch(staged);
  return staged;
}

bool Staging::is_about_to_be_flushed(size_t raw_size) const {
  return small_flushes_ > 2 && raw_bytes_since_flush_ + raw_size <= kSmallFlushBytes;
}

void Staging::count_flush(double sync_seconds) {
  ++flushes_;
  sync_seconds_ += sync_seconds;
  const bool was_small = raw_bytes_since_flush_.exchange(0) <= kSmallFlushBytes;
  small_flushes_ = was_small && stager_->config().drain == config::Drain::close ? small_flushes_ + 1 : 0;
}

void Staging::open(std::shared_ptr<tiers::File> file) {
  staged_file_ = std::make_shared<engine::StagedFile>(stager_, std::move(file));
}

void Staging::take_over() {
  mark_ = {};
  if (staged_file_) staged_file_ = staged_file_->inherit();
}

void Staging::count_overflow(const std::shared_ptr<StagedChunk>& chunk) {
  const size_t overflow = chunk->get().overflow();
  if (overflow == 0) return;
  overflowed_.push_back(chunk);
  overflow_ += overflow + kJobOverhead;
}

bool Staging::is_overflowing() const { return overflow_ >= kOverflowLimit; }

void Staging::spill_overflow() {
  for (const auto& held : overflowed_) {
    if (const auto chunk = held.lock()) stager_->spill(chunk->get());
  }
  forget_overflow();
}

void Staging::forget_overflow() {
  overflowed_.clear();
  overflow_ = 0;
}

struct StagedChunk::Job {
  // A forked child may end with `_exit`, and would leave a file in a tier.
  engine::Staged run() const {
    return mark.is_inherited() ? coding.format->stage_in_memory(staging->stager(), raw) : staging->stage(raw, coding);
  }

  std::shared_ptr<Staging> staging;
  Buffer raw;
  Coding coding;
  config::ForkMark mark;
  std::shared_future<void> ended;
  engine::Staged result;
  std::atomic<bool> succeeded = false;
};

StagedChunk::StagedChunk(std::shared_ptr<Staging> staging, Buffer raw, const Coding& coding)
    : job_(std::make_shared<Job>()) {
  job_->staging = std::move(staging);
  job_->raw = std::move(raw);
  job_->coding = coding;
  job_->ended = engine::submit([held = job_]() mutable {
    // The future keeps this task, and the job keeps the future.
    const std::shared_ptr<Job> job = std::move(held);
    job->result = job->run();
    job->succeeded = true;
  });
}

bool StagedChunk::is_ready() const {
  const std::scoped_lock lock(config::fork_safe_mutex());
  return !job_ || job_->succeeded;
}

engine::Staged& StagedChunk::get() {
  std::unique_lock lock(config::fork_safe_mutex());
  const std::shared_ptr<Job> job = job_;
  lock.unlock();
  if (!job) return staged_;
  if (!job->mark.is_inherited()) job->ended.wait();
  const engine::Staged result = job->succeeded ? job->result : job->run();
  const std::scoped_lock again(config::fork_safe_mutex());
  if (std::exchange(job_, nullptr)) staged_ = result;
  return staged_;
}

std::shared_ptr<StagedChunk> InFlight::start(const std::shared_ptr<Staging>& staging, Buffer raw,
                                             const Coding& coding) {
  if (staging->is_about_to_be_flushed(raw.size())) return std::make_shared<StagedChunk>(staging->stage(raw, coding));
  const size_t bytes = raw.size() + kJobOverhead;
  while (!entries_.empty() && (entries_.front().chunk->is_ready() || bytes_ + bytes > in_flight_limit())) {
    const Entry oldest = std::move(entries_.front());
    entries_.pop_front();
    bytes_ -= oldest.bytes;
    oldest.chunk->get();
    if (oldest.chunk.use_count() > 1) oldest.staging->count_overflow(oldest.chunk);
  }
  entries_.push_back({std::make_shared<StagedChunk>(staging, std::move(raw), coding), staging, bytes});
  bytes_ += bytes;
  if (coding.format->reads_environment()) entries_.back().chunk->get();
  return entries_.back().chunk;
}

void InFlight::forget(const Staging& staging) noexcept {
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.staging.get() != &staging) return false;
    try {
      entry.chunk->get();
    } catch (const std::exception& error) {
      config::log_warning("cannot compress a chunk that is no longer needed: ", error.what());
    }
    bytes_ -= entry.bytes;
    return true;
  });
}

}  // namespace hcompress::vol
