#include "vol/drain/drain.h"

#include "config/log.h"
#include "vol/chunks/pipeline.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/filling.h"
#include "vol/drain/partner_copies.h"
#include "vol/drain/room.h"
#include "vol/state/stored_chunk.h"

namespace hcompress::vol {
namespace {

constexpr size_t kPartialMemoryLimit = size_t{64} << 20;
// Each takes some hundred bytes to keep track of.
constexpr size_t kMostStagedParts = size_t{1} << 17;

// Waking a thread for less would cost more than it saves.
constexpr size_t kLeastAheadBytes = size_t{1} << 20;
// A change of more than about an eighth of a chunk is worth compressing it.
constexpr size_t kSmallShare = 7;
constexpr unsigned kMostIdleFlushes = 4;

enum class Scope : uint8_t {
  everything,
  everything_in_haste,  // for a call that does not wait for the destination: nothing is compressed harder
  for_flush,            // but for the chunks that are updated in place
  finished_chunks,
};

// Moves the pending chunks of one dataset of a serial file to the write-back queue.
class Reserver {
 public:
  Reserver(File& file, Dataset& dataset) : file_(file), dataset_(dataset) {
    if (dataset.handles.empty()) opened_.emplace(file.handles.front(), dataset.key.token);
    handle_ = opened_ ? opened_->get() : dataset.handles.front();
  }

  void take_all(Scope scope) {
    Pipeline pipeline;
    for (auto next = dataset_.pending.begin(); next != dataset_.pending.end();) {
      const auto chunk = next++;
      PendingChunk& pending = chunk->second;
      if (scope == Scope::finished_chunks && !(pending.whole && pending.whole->is_ready())) continue;
      if (scope == Scope::for_flush && update_in_place(chunk->first, pending)) continue;
      const auto source = std::make_shared<ChunkSource>(dataset_, &pending);
      const engine::Staged* finished = source->finished();
      if (file_.mode.is_swmr_writer || file_.filter_use.is_kept_unfiltered(dataset_.key.token)) {
        store_sparingly(chunk, *source);
        continue;
      }
      if (finished != nullptr && finished->may_shrink() && scope != Scope::everything_in_haste) {
        pipeline.add(
            dataset_.geometry.chunk_bytes(),
            [this, finished] { file_.staging->stager().compress_harder(*finished, true); },
            [this, chunk, finished] { take(chunk, *finished); });
        continue;
      }
      if (finished != nullptr) {
        take(chunk, *finished);
        continue;
      }
      source->add_file(handle_, chunk->first);
      const auto merged = std::make_shared<engine::Staged>();
      pipeline.add(
          dataset_.geometry.chunk_bytes(),
          [this, source, merged] { *merged = file_.staging->stage(source->assemble(), dataset_.coding); },
          [this, chunk, merged] { take(chunk, *merged); });
    }
    pipeline.finish();
  }

  // With threads at work on the queue, and so not for a chunk that they may be filling.
  void take_ahead(const Coords& origin) {
    const auto chunk = dataset_.pending.find(origin);
    if (chunk == dataset_.pending.end() || !chunk->second.whole || chunk->second.partial_bytes() > 0) return;
    const Token& token = dataset_.key.token;
    if (file_.queue().contains({token, origin}) || file_.filter_use.is_kept_unfiltered(token)) return;
    // Its room would be freed, and so it waits for the next flush.
    if (!(file_.atomic_driver && file_.space.steers()) && file_.on_disk.has(token) && stored_size(handle_, origin) > 0)
      return;
    if (chunk->second.whole->get().overflow() == 0) take(chunk, chunk->second.whole->get());
  }

  void close() {
    if (opened_) opened_->close();
  }

 private:
  // Compressing a chunk for each of many small changes would cost far more than the flushes themselves. So it stays
  // pending, and in the file unfiltered, until they have ended. Gives false if it is to be compressed now.
  bool update_in_place(const Coords& origin, PendingChunk& pending) {
    const Geometry& geometry = dataset_.geometry;
    if (pending.whole || !pending.evicted.empty() || file_.filter_use.is_kept_unfiltered(dataset_.key.token))
      return false;
    if (pending.partials.bytes().empty()) return pending.unfiltered_at && ++pending.idle_flushes < kMostIdleFlushes;
    if (pending.partials.bytes().size() > geometry.chunk_bytes() / kSmallShare) return false;
    const bool is_frequent = file_.small_updates.note(dataset_.key.token, origin,
                                                      !pending.unfiltered_at && stored_size(handle_, origin) == 0);
    if (!is_frequent && !pending.unfiltered_at) return false;
    ChunkSource source(dataset_, &pending);
    std::optional<uint64_t> address = pending.unfiltered_at;
    if (address) {
      Buffer elements(geometry.chunk_bytes());
      const auto [first, end] = source.range_of_partials();
      const MutableBytes changed = MutableBytes(elements).subspan(first, end - first);
      file_.allocator.read_bytes(*address + first, changed);
      source.apply_partials(elements);
      file_.atomic_driver->file().write_in_place(*address + first, changed);
    } else {
      source.add_file(handle_, origin);
      PartialWriteLog whole(geometry.chunk_elements(), geometry.element_size);
      const MutableBytes elements = whole.whole_chunk(geometry.chunk_elements(), geometry.element_size);
      source.assemble(elements);
      // Should storing it fail halfway, the file's version is gone.
      pending.partials = std::move(whole);
      address = store_for_updates(file_, handle_, dataset_, origin, elements);
    }
    pending = {};
    pending.unfiltered_at = address;
    return true;
  }

  // Unfiltered, unless a SWMR file can afford otherwise.
  void store_sparingly(std::map<Coords, PendingChunk>::iterator chunk, ChunkSource& source) {
    const auto& [origin, pending] = *chunk;
    const Geometry& geometry = dataset_.geometry;
    const size_t raw_size = geometry.chunk_bytes();
    const size_t old_size = stored_size(handle_, origin);
    SwmrBudget& budget = dataset_.swmr_budget;
    budget.earn(origin, old_size == 0, pending.whole ? raw_size : pending.partial_elements * geometry.element_size,
                raw_size);
    source.add_file(handle_, origin);
    Buffer elements;
    if (old_size != raw_size && !file_.filter_use.is_kept_unfiltered(dataset_.key.token)) {
      const engine::Staged* finished = source.finished();
      const engine::Staged bytes =
          finished ? *finished : file_.staging->stage(elements = source.assemble(), dataset_.coding);
      if (const size_t size = bytes.freeze(); budget.affords(size) || (finished && old_size == 0)) {
        budget.spend(size);
        return take(chunk, bytes);
      }
    }
    store_unfiltered(dataset_, handle_, origin, elements.empty() ? source.assemble() : std::move(elements));
    if (old_size != raw_size) budget.spend(raw_size);
    file_.filter_use.note_chunk(dataset_.key.token, raw_size, old_size, raw_size);
    dataset_.pending.erase(chunk);
  }

  void take(std::map<Coords, PendingChunk>::iterator chunk, const engine::Staged& bytes) {
    const size_t raw_size = dataset_.geometry.chunk_bytes();
    if (file_.can_reserve()) {
      // Should storing it fail halfway, the file's version is gone.
      const engine::Staged whole = bytes;  // NOLINT(performance-unnecessary-copy-initialization): `bytes` may go
      if (chunk->second.partial_bytes() > 0 || !chunk->second.whole)
        chunk->second.replace(std::make_shared<StagedChunk>(whole), 0);
      reserve(file_, handle_, {dataset_.key.token, chunk->first, whole.freeze(), raw_size}, &dataset_, &whole);
      overflow_ += whole.overflow();
    } else {
      const size_t old_size = stored_size(handle_, chunk->first);
      file_.allocator.write(handle_, chunk->first, bytes.read(), raw_size);
      file_.filter_use.note_chunk(dataset_.key.token, raw_size, old_size, bytes.size());
      forget_replaced_chunk(dataset_, handle_, chunk->first, old_size);
    }
    dataset_.pending.erase(chunk);
    if (overflow_ < in_flight_limit()) return;
    overflow_ = 0;
    fill_urgent(file_);
  }

  File& file_;
  Dataset& dataset_;
  std::optional<OpenedDataset> opened_;
  void* handle_;
  size_t overflow_ = 0;
};

void reserve_dataset(File& file, Dataset& dataset, Scope scope) {
  if (file.staged() != nullptr) file.queue().pause();
  Reserver reserver(file, dataset);
  reserver.take_all(scope);
  reserver.close();
  if (dataset.pending.empty()) file.dirty.remove(Token(dataset.key.token));
}

void reserve_datasets(File& file, Scope scope) {
  for (auto next = file.dirty.begin(); next != file.dirty.end();) reserve_dataset(file, *next++->second, scope);
}

void write_back_alone(File& file, Need need) {
  if (file.staged() == nullptr) return;
  const bool is_long = file.config().drain != config::Drain::manual && file.queue().size() > kMostStagedParts;
  need == Need::bytes || is_long ? fill_all(file) : fill_urgent(file);
  resume_filling(file);
}

// `write_back` is called once all is reserved.
void reserve_all(File& file, Scope scope, bool is_last, const std::function<void()>& write_back) {
  const engine::Activity activity;
  stop_filling(file);
  if (file.ranks) {
    drain_with_ranks(file, scope == Scope::everything_in_haste, is_last, write_back);
  } else {
    reserve_datasets(file, scope);
  }
  file.whole_chunks = {};
  Session::current().in_flight.forget(*file.staging);
  file.staging->forget_overflow();
  file.dirty.set_wants_drain(false);
  if (!file.ranks) write_back();
}

void reserve_ready_chunks(File& file) {
  // Without atomic writes, a chunk may get room that must not be filled yet.
  if (!file.atomic_driver) file.queue().pause();
  const size_t before = file.whole_chunks.raw_bytes();
  std::shared_ptr<Dataset> current;
  std::optional<Reserver> reserver;
  for (; file.whole_chunks.raw_bytes() > 0; file.whole_chunks.pop()) {
    const auto& [token, origin, raw_size] = file.whole_chunks.front();
    const PendingChunk* pending = file.dirty.find(token, origin);
    if (pending == nullptr || !pending->whole) continue;
    // The migrator shrinks it while the program computes.
    if (!pending->whole->is_ready() || pending->whole->get().may_shrink()) break;
    if (auto dataset = file.dirty.find(token); dataset != current) {
      reserver.emplace(file, *dataset);
      current = std::move(dataset);
    }
    reserver->take_ahead(origin);
    if (current->pending.empty()) file.dirty.remove(token);
  }
  if (reserver) reserver->close();
  if (file.whole_chunks.raw_bytes() == before && file.atomic_driver) return;
  file.queue().size() > kMostStagedParts ? write_back_alone(file, Need::bytes) : resume_filling(file);
}

// So that the destination is at work while the last chunks are still being compressed.
void drain_as_encoded(File& file) {
  constexpr size_t kStepBytes = kLeastAheadBytes / 2;
  for (size_t before = SIZE_MAX; file.whole_chunks.raw_bytes() > kStepBytes && !file.on_disk.has_freed_room();) {
    if (file.whole_chunks.raw_bytes() == before) return;
    before = file.whole_chunks.raw_bytes();
    const auto& [token, origin, raw_size] = file.whole_chunks.after(kStepBytes / 2);
    if (const PendingChunk* pending = file.dirty.find(token, origin); pending != nullptr && pending->whole)
      pending->whole->get();
    reserve_ready_chunks(file);
  }
}

void commit(File& file, Scope scope, bool is_closing, bool is_last = false) {
  const bool defers = scope == Scope::everything_in_haste;
  if (!defers && !file.ranks) drain_as_encoded(file);
  reserve_all(file, scope, is_last, [&] {
    if (!file.commits()) return file.on_disk.note_flush();
    if (defers && file.ranks) send_partner_copies(file, is_closing);
    // Freed room may be filled only after the checkpoint, and chunks that are filled before it need no markers.
    if (!file.on_disk.has_freed_room()) defers ? fill_urgent(file) : file.together([&] { file.queue().fill_all(); });
    checkpoint(file, is_closing);
    defers ? fill_urgent(file) : fill_all(file);
  });
}

void evict(PendingChunk& pending, engine::Stager& stager) {
  if (pending.partials.bytes().empty()) return;
  engine::Staged evicted = stager.stage_bytes(pending.partials.bytes());
  // Draining instead would rewrite the whole chunk for every few partial writes.
  if (evicted.overflow() > 0) stager.spill(evicted);
  pending.evicted.push_back(std::move(evicted));
  pending.evicted_bytes += pending.partials.bytes().size();
  pending.partials = {};
}

template <typename Visit>
void for_each_pending(Session& session, Visit visit) {
  for (auto& [number, file] : session.files) {
    if (!file.is_ours_to_write()) continue;
    const PeerReads::Hold held = file.ranks ? file.ranks->peers->hold() : PeerReads::Hold();
    for (auto& [token, dataset] : file.dirty) {
      for (auto& [origin, pending] : dataset->pending) visit(file, pending);
    }
  }
}

void limit_held_memory(Session& session) {
  size_t memory = 0;
  size_t parts = 0;
  for_each_pending(session, [&](File& file, const PendingChunk& pending) {
    memory += pending.partials.memory();
    parts += 1 + pending.evicted.size();
    if (parts > kMostStagedParts) file.dirty.set_wants_drain(true);
  });
  if (memory > kPartialMemoryLimit / 2) {
    for_each_pending(session, [](File& file, PendingChunk& pending) { evict(pending, file.staging->stager()); });
    memory = 0;
  }
  session.held_bytes = memory;
}

}  // namespace

void drain(File& file, Need need) {
  if (!file.is_ours_to_write()) return;
  reserve_all(file, Scope::everything, false, [&] { file.ranks ? fill_all(file) : write_back_alone(file, need); });
}

void commit_for_close(File& file, bool defers, bool is_last) {
  if (!file.is_ours_to_write()) return;
  if (file.staged() != nullptr) file.staged()->start_syncs();
  commit(file, defers ? Scope::everything_in_haste : Scope::everything, true, is_last && file.commits());
}

void flush(File& file) {
  if (!file.is_ours_to_write()) return;
  const auto sync_seconds = [&] { return file.commits() ? file.staged()->destination().sync_seconds() : 0; };
  const double before = sync_seconds();
  const bool updates_in_place = file.atomic_driver && file.space.steers() && file.commits();
  commit(file,
         file.defers()      ? Scope::everything_in_haste
         : updates_in_place ? Scope::for_flush
                            : Scope::everything,
         false);
  file.small_updates.end_flush();
  if (!file.commits()) return;
  file.staging->count_flush(sync_seconds() - before);
  protect_metadata(file);
  resume_filling(file);
}

void drain_unshared_files() {
  for (auto& [number, file] : Session::current().files) {
    if (!file.ranks) drain(file);
  }
}

void drain_dataset(const ObjectKey& key, Need need) {
  File* file = Session::current().find_file(key.file);
  if (file == nullptr || !file->is_ours_to_write()) return;
  if (file->ranks) {
    file->ranks->log.catch_up();
    if (!file->dirty.find(key.token) && !file->ranks->log.mentions(key.token)) return;
    throw std::runtime_error(
        "the dataset has staged data, which only all the ranks together can store: call H5Fflush first");
  }
  if (const std::shared_ptr<Dataset> dirty = file->dirty.find(key.token)) {
    reserve_dataset(*file, *dirty, Scope::everything);
    write_back_alone(*file, need);
  } else if (need == Need::bytes) {
    finish_filling(*file, key.token);
  }
}

void finish_filling(File& file, const Token& dataset) {
  if (file.is_ours_to_write() && file.staged() != nullptr && file.queue().has_chunks_of(dataset))
    write_back_alone(file, Need::bytes);
}

void limit_memory(const File* in_step) {
  Session& session = Session::current();
  if (session.held_bytes > kPartialMemoryLimit) limit_held_memory(session);
  for (auto& [number, file] : session.files) {
    if (&file == in_step || !(file.dirty.wants_drain() || file.staging->is_overflowing()) || !file.is_ours_to_write())
      continue;
    if (file.ranks) {
      file.dirty.set_wants_drain(true);
      file.staging->spill_overflow();
    } else if (file.dirty.wants_drain()) {
      drain(file, Need::index);
    } else {
      config::log_debug("the tiers have no room for more of ", file.name, ": draining");
      reserve_datasets(file, Scope::finished_chunks);
      file.staging->forget_overflow();
      write_back_alone(file, Need::index);
    }
  }
}

void note_whole_chunk(File& file, const Dataset& dataset, const Coords& origin) {
  if (file.config().drain == config::Drain::manual || !file.can_reserve()) return;
  file.whole_chunks.push({dataset.key.token, origin, dataset.geometry.chunk_bytes()});
}

void drain_ahead(File& file) {
  if (file.ranks || file.whole_chunks.raw_bytes() < kLeastAheadBytes || !file.is_ours_to_write()) return;
  // Room that was freed may be the very room that a new chunk gets.
  if (file.on_disk.has_freed_room()) checkpoint(file);
  reserve_ready_chunks(file);
}

}  // namespace hcompress::vol
