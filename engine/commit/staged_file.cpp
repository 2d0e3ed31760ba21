#include "engine/commit/staged_file.h"

#include "config/log.h"
#include "engine/commit/background_drains.h"

namespace hcompress::engine {

StagedFile::StagedFile(std::shared_ptr<Stager> stager, std::shared_ptr<tiers::File> file)
    : stager_(std::move(stager)),
      destination_(std::make_shared<DestinationFile>(stager_, std::move(file))),
      journal_(std::make_shared<JournalWriter>(stager_, identity())),
      migrator_(std::make_shared<TierMigrator>(stager_, journal_)),
      queue_(std::make_shared<WriteBackQueue>(destination_, journal_)) {
  if (stager_->config().sync == config::Sync::flush) return;
  destination_->set_syncs(false);
  journal_->stop_syncs();
}

StagedFile::~StagedFile() {
  if (mark_.is_inherited()) return;
  queue_->pause();
  migrator_->stop();
  journal_->hand_over();
}

bool StagedFile::sync() {
  queue_->sync();
  return destination_->syncs();
}

void StagedFile::start_syncs() {
  if (destination_->syncs()) return;
  queue_->pause();
  destination_->set_syncs(true);
  try {
    ChunkList recorded;
    for (const ChunkState state : {ChunkState::waiting, ChunkState::failed, ChunkState::standby})
      std::ranges::move(queue_->in(state), std::back_inserter(recorded));
    journal_->start_syncs(reservations_of(recorded));
  } catch (const std::runtime_error& error) {
    note_journal_failure(error);
  }
}

void StagedFile::note_journal_failure(const std::exception& error) {
  config::log_info("draining ", stager_->file(), " at once: ", error.what());
  has_unrecorded_ = true;
}

bool StagedFile::keep_copies(std::vector<Reservation> copies) {
  ChunkList kept;
  for (Reservation& copy : copies) {
    queue_->withdraw({copy.dataset->token, copy.origin});
    kept.push_back(queue_->add(std::move(copy)));
    kept.back()->stage = CommitStage::marked;
  }
  try {
    journal_->record(reservations_of(kept));
    return true;
  } catch (const std::runtime_error& error) {
    config::log_info("cannot keep another host's chunks of ", stager_->file(), ": ", error.what());
    queue_->release(kept);
    return false;
  }
}

void StagedFile::note_copy(QueuedChunk& chunk) {
  ++chunk.partner_copies;
  journal_->note_copies(chunk);
}

void StagedFile::record(bool may_fill) {
  may_fill ? finish_urgent() : queue_->sync_and_retry();
  ChunkList fresh = queue_->in(ChunkState::waiting, last_marked_id_);
  std::erase_if(fresh, [](const auto& chunk) { return chunk->stage >= CommitStage::recorded; });
  try {
    for (const auto& chunk : fresh) {
      chunk->stage = CommitStage::in_doubt;
      stager_->spill(chunk->bytes);
    }
    journal_->record(reservations_of(fresh));
    for (const auto& chunk : fresh) chunk->stage = CommitStage::recorded;
  } catch (const std::runtime_error& error) {
    note_journal_failure(error);
    if (!may_fill) return;
    has_unrecorded_ = false;
    queue_->finish();
  }
}

void StagedFile::mark(bool syncs) {
  const ChunkList fresh = queue_->in(ChunkState::waiting, last_marked_id_);
  for (const auto& chunk : fresh) destination_->mark(*chunk);
  if (syncs && !fresh.empty()) sync();
  for (const auto& chunk : fresh) chunk->stage = CommitStage::marked;
}

void StagedFile::acknowledge(uint64_t owed_by_all) {
  // Only now: a sync that fails may drop the markers, and the next try must write them again.
  last_marked_id_ = queue_->last_id();
  try {
    if (!has_unrecorded_) journal_->acknowledge();
  } catch (const std::runtime_error& error) {
    note_journal_failure(error);
  }
  // Reserving takes no room on the disk, so this is the program's only chance to hear that there is none.
  if (has_unrecorded_ || (queue_->owed_bytes() > 0 && owed_by_all > destination_->free_space())) queue_->finish();
  has_unrecorded_ = false;
  queue_->release(ChunkState::superseded);
}

void StagedFile::close(bool fills) noexcept {
  try {
    queue_->pause();
    journal_->close();
    const bool has_chunks = queue_->size() > 0;
    destination_->note_close(has_chunks);
    phase_ = fills ? Phase::draining : Phase::replicating;
    // HDF5's own lock becomes one that lets programs without the connector read the file meanwhile, but not write.
    if (has_chunks) file().try_lock(tiers::Lock::draining);
    if (!fills) file().unlock();
    if (!has_chunks || !(fills || migrator_->has_replicas_to_make()) || !BackgroundDrains::add(shared_from_this())) {
      return finish_drain();
    }
    const auto finish = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->finish_drain();
    };
    if (fills) return queue_->resume(finish);
    Executor::of(Lane::write_back).post([finish] { return finish(), Executor::Next(); });
  } catch (const std::exception& error) {
    config::log_warning(error.what());
    finish_drain();
  }
}

void StagedFile::finish_drain() noexcept {
  try {
    const std::scoped_lock one_at_a_time(closing_);
    if (phase_ == Phase::replicating && queue_->size() > 0) migrator_->make_replicas_now();
    if (phase_ == Phase::draining && queue_->size() > 0) {
      queue_->finish();
      queue_->call_up_standby();
      queue_->finish();
    }
    if (!queue_->in(ChunkState::held).empty() && !file().status().is_linked)
      throw std::runtime_error("it was copied and removed meanwhile");
    queue_->release(ChunkState::held);
  } catch (const std::exception& error) {
    config::log_warning(stager_->file(), " is incomplete until `hcompress drain` has run: ", error.what());
  }
  hand_over();
}

void StagedFile::hand_over() noexcept {
  // First, so that a thread that is finishing the drain gives up too.
  queue_->pause();
  const std::scoped_lock one_at_a_time(closing_);
  if (std::exchange(phase_, Phase::handed_over) == Phase::handed_over) return;
  queue_->pause();
  migrator_->stop();
  file().close();
  journal_->hand_over();
  queue_->abandon();
  BackgroundDrains::remove(this);
}

std::shared_ptr<StagedFile> StagedFile::inherit() const {
  auto own = std::make_shared<StagedFile>(stager_, destination_->file());
  own->destination_->on_failed_sync = destination_->on_failed_sync;
  using enum ChunkState;
  for (const ChunkState state : {waiting, filling, filled, syncing, failed}) {
    for (const auto& chunk : queue_->in(state)) {
      chunk->bytes.state()->journal_id = 0;
      own->queue_->add(*chunk, true);
    }
  }
  return own;
}

}  // namespace hcompress::engine
