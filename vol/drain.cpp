#include "vol/drain.h"

#include "config/log.h"
#include "vol/commit.h"
#include "vol/pipeline.h"
#include "vol/stored_chunk.h"

namespace hcompress::vol {
namespace {

constexpr size_t kPieceMemoryLimit = size_t{64} << 20;
// Each takes some hundred bytes to keep track of.
constexpr size_t kMostStagedParts = size_t{1} << 17;

// Waking a thread for less would cost more than it saves.
constexpr size_t kLeastAheadBytes = size_t{1} << 20;

enum class Scope : uint8_t { everything, finished_chunks };

// Moves the pending chunks of one dataset of a serial file to the backlog.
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
      const auto source = std::make_shared<ChunkSource>(dataset_.geometry, &pending);
      const engine::Staged* finished = source->finished();
      if (file_.is_swmr_writer || file_.kept_unfiltered.contains(dataset_.key.token)) {
        store_sparingly(chunk, *source);
        continue;
      }
      if (finished != nullptr && finished->may_shrink() && !file_.is_in_a_hurry) {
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
      source->add_file(dataset_, handle_, chunk->first);
      const auto merged = std::make_shared<engine::Staged>();
      pipeline.add(
          dataset_.geometry.chunk_bytes(),
          [this, source, merged] { *merged = file_.staging->stage(source->assemble(), dataset_.coding); },
          [this, chunk, merged] { take(chunk, *merged); });
    }
    pipeline.finish();
  }

  // A chunk that is being rewritten would free room, and so waits for the next flush.
  void take_if_new(const Coords& origin) {
    const auto chunk = dataset_.pending.find(origin);
    if (chunk == dataset_.pending.end() || !chunk->second.whole || chunk->second.piece_bytes() > 0) return;
    const Token& token = dataset_.key.token;
    if (file_.backlog()->contains({token, origin}) || file_.kept_unfiltered.contains(token) ||
        (is_on_disk(file_, token) && stored_size(handle_, origin) > 0)) {
      return;
    }
    if (chunk->second.whole->get().overflow() == 0) take(chunk, chunk->second.whole->get());
  }

  void close() {
    if (opened_) opened_->close();
  }

 private:
  // Unfiltered, unless a SWMR file can afford otherwise.
  void store_sparingly(std::map<Coords, PendingChunk>::iterator chunk, ChunkSource& source) {
    const auto& [origin, pending] = *chunk;
    const Geometry& geometry = dataset_.geometry;
    const size_t raw_size = geometry.chunk_bytes();
    const size_t old_size = stored_size(handle_, origin);
    SwmrBudget& budget = dataset_.swmr_budget;
    budget.earn(origin, old_size == 0, pending.whole ? raw_size : pending.piece_elements * geometry.element_size,
                raw_size);
    source.add_file(dataset_, handle_, origin);
    Buffer elements;
    if (old_size != raw_size && !file_.kept_unfiltered.contains(dataset_.key.token)) {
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
      reserve(file_, handle_, dataset_.key.token, chunk->first, bytes.freeze(), raw_size, &dataset_, &bytes);
      overflow_ += bytes.overflow();
    } else {
      const size_t old_size = stored_size(handle_, chunk->first);
      file_.space.write(handle_, chunk->first, bytes.read(), raw_size);
      file_.filter_use.note_chunk(dataset_.key.token, raw_size, old_size, bytes.size());
      if (old_size == raw_size) forget_written_chunk(handle_, dataset_.geometry, chunk->first);
      file_.has_staged = !file_.is_swmr_writer;
    }
    dataset_.pending.erase(chunk);
    if (overflow_ < in_flight_limit()) return;
    overflow_ = 0;
    fill_unsafe(file_);
  }

  File& file_;
  Dataset& dataset_;
  std::optional<OpenedDataset> opened_;
  void* handle_;
  size_t overflow_ = 0;
};

// Gives the next dirty dataset.
auto reserve_dataset(File& file, decltype(File::dirty)::iterator dirty, Scope scope) {
  if (file.backlog() != nullptr) file.backlog()->pause();
  Reserver reserver(file, *dirty->second);
  reserver.take_all(scope);
  reserver.close();
  return dirty->second->pending.empty() ? file.dirty.erase(dirty) : std::next(dirty);
}

void land_alone(File& file, Need need) {
  if (file.backlog() == nullptr) return;
  const bool is_long = file.config.drain != config::Drain::manual && file.backlog()->size() > kMostStagedParts;
  need == Need::bytes || is_long ? fill_all(file) : fill_unsafe(file);
  resume_filling(file);
}

// `land` is called once all is reserved.
void reserve_all(File& file, const std::function<void()>& land) {
  const engine::Activity activity;
  if (file.ranks) {
    drain_with_ranks(file, land);
  } else {
    for (auto next = file.dirty.begin(); next != file.dirty.end();)
      next = reserve_dataset(file, next, Scope::everything);
  }
  file.ahead.clear();
  file.ahead_bytes = 0;
  Session::current().in_flight.forget(*file.staging);
  file.staging->forget_overflow();
  file.wants_drain = false;
  if (!file.ranks) land();
}

void park(PendingChunk& pending, engine::Stager& stager) {
  if (pending.pieces.bytes().empty()) return;
  engine::Staged parked = stager.stage_bytes(pending.pieces.bytes());
  // Draining instead would rewrite the whole chunk for every few pieces.
  if (parked.overflow() > 0) stager.spill(parked);
  pending.parked.push_back(std::move(parked));
  pending.parked_bytes += pending.pieces.bytes().size();
  pending.pieces = {};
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
    memory += pending.pieces.memory();
    parts += 1 + pending.parked.size();
    if (parts > kMostStagedParts) file.wants_drain = true;
  });
  if (memory > kPieceMemoryLimit / 2) {
    for_each_pending(session, [](File& file, PendingChunk& pending) { park(pending, file.staging->stager()); });
    memory = 0;
  }
  session.held_bytes = memory;
}

}  // namespace

void drain(File& file, Need need) {
  if (!file.is_ours_to_write()) return;
  file.is_in_a_hurry = false;
  reserve_all(file, [&] { file.ranks ? fill_all(file) : land_alone(file, need); });
}

void commit(File& file, bool defers) {
  if (!file.is_ours_to_write()) return;
  file.is_in_a_hurry = defers;
  reserve_all(file, [&] {
    file.is_in_a_hurry = false;
    if (!file.has_staged || file.backlog() == nullptr) {
      file.on_disk = {.matters = true, .is_protected = file.on_disk.is_protected};
      return;
    }
    // Freed room may be filled only after the checkpoint, and chunks that are filled before it need no markers.
    if (!file.on_disk.has_freed_room) defers ? fill_unsafe(file) : fill_all(file);
    checkpoint(file);
    defers ? fill_unsafe(file) : fill_all(file);
  });
}

void flush(File& file) {
  commit(file, file.defers());
  if (!file.has_staged || file.backlog() == nullptr || !file.is_ours_to_write()) return;
  protect_metadata(file);
  resume_filling(file);
}

void drain_unshared_files() {
  for (auto& [number, file] : Session::current().files) {
    if (!file.ranks) drain(file);
  }
}

void settle(const ObjectKey& key, Need need) {
  File* file = Session::current().find_file(key.file);
  if (file == nullptr || !file->is_ours_to_write()) return;
  if (file->ranks) {
    file->ranks->log.catch_up();
    if (!file->dirty.contains(key.token) && !file->ranks->log.mentions(key.token)) return;
    throw std::runtime_error(
        "the dataset has staged data, which only all the ranks together can store: call H5Fflush first");
  }
  if (const auto dirty = file->dirty.find(key.token); dirty != file->dirty.end()) {
    reserve_dataset(*file, dirty, Scope::everything);
    land_alone(*file, need);
  } else if (need == Need::bytes) {
    finish_filling(*file, key.token);
  }
}

void finish_filling(File& file, const Token& dataset) {
  if (file.is_ours_to_write() && file.backlog() != nullptr && file.backlog()->has_chunks_of(dataset))
    land_alone(file, Need::bytes);
}

void relieve(const File* in_step) {
  Session& session = Session::current();
  if (session.held_bytes > kPieceMemoryLimit) limit_held_memory(session);
  for (auto& [number, file] : session.files) {
    if (&file == in_step || !(file.wants_drain || file.staging->is_overflowing()) || !file.is_ours_to_write()) continue;
    if (file.ranks) {
      file.wants_drain = true;
      file.staging->spill_overflow();
    } else if (file.wants_drain) {
      drain(file, Need::index);
    } else {
      config::log_debug("the tiers have no room for more of ", file.name, ": draining");
      for (auto next = file.dirty.begin(); next != file.dirty.end();)
        next = reserve_dataset(file, next, Scope::finished_chunks);
      file.staging->forget_overflow();
      land_alone(file, Need::index);
    }
  }
}

void note_whole_chunk(File& file, const Dataset& dataset, const Coords& origin) {
  if (file.uses_mpi || file.config.drain == config::Drain::manual || !file.can_reserve()) return;
  file.ahead.push_back({dataset.key.token, origin, dataset.geometry.chunk_bytes()});
  file.ahead_bytes += file.ahead.back().raw_size;
}

void drain_ahead(File& file) {
  if (file.ahead_bytes < kLeastAheadBytes || !file.is_ours_to_write()) return;
  // Room that was freed may be the very room that a new chunk gets.
  if (file.on_disk.has_freed_room) checkpoint(file);
  const size_t before = file.ahead.size();
  std::shared_ptr<Dataset> current;
  std::optional<Reserver> reserver;
  for (; !file.ahead.empty(); file.ahead.pop_front()) {
    const auto& [token, origin, raw_size] = file.ahead.front();
    const auto dirty = file.dirty.find(token);
    const PendingChunk* pending = dirty == file.dirty.end() ? nullptr : dirty->second->find_pending(origin);
    if (pending != nullptr && pending->whole) {
      // The caretaker shrinks it while the program computes.
      if (!pending->whole->is_ready() || pending->whole->get().may_shrink()) break;
      if (current != dirty->second) reserver.emplace(file, *(current = dirty->second));
      reserver->take_if_new(origin);
      if (current->pending.empty()) file.dirty.erase(dirty);
    }
    file.ahead_bytes -= raw_size;
  }
  if (reserver) reserver->close();
  if (file.ahead.size() == before) return;
  file.backlog()->size() > kMostStagedParts ? land_alone(file, Need::bytes) : resume_filling(file);
}

}  // namespace hcompress::vol
