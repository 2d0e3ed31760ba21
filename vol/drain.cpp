#include "vol/drain.h"

#include <unistd.h>

#include "config/log.h"
#include "vol/pipeline.h"

namespace hcompress::vol {
namespace {

constexpr size_t kPieceMemoryLimit = size_t{64} << 20;
// Each takes some hundred bytes to keep track of.
constexpr size_t kMostStagedParts = size_t{1} << 17;

enum class Scope : uint8_t { everything, finished_chunks };

void drain_dataset(File& file, Dataset& dataset, Scope scope) {
  std::optional<OpenedDataset> opened;
  if (dataset.handles.empty()) opened.emplace(file.handles.front(), dataset.key.token);
  void* handle = opened ? opened->get() : dataset.handles.front();
  const size_t raw_size = dataset.geometry.chunk_bytes();

  Pipeline pipeline;
  for (auto next = dataset.pending.begin(); next != dataset.pending.end();) {
    const auto chunk = next++;
    PendingChunk& pending = chunk->second;
    if (scope == Scope::finished_chunks && !(pending.whole && pending.whole->is_ready())) continue;

    const auto source = std::make_shared<ChunkSource>(dataset.geometry, &pending);
    const auto write = [&, chunk](ByteView stored) {
      file.space.write(handle, chunk->first, stored, raw_size);
      dataset.pending.erase(chunk);
    };
    const engine::Staged* finished = source->finished();
    if (finished != nullptr && finished->overflow() > 0) {
      write(finished->read());  // from memory, and the workers are busy with the write that overflowed
      continue;
    }
    source->add_file(handle, chunk->first);
    const auto stored = std::make_shared<Buffer>();
    pipeline.add(
        finished != nullptr ? finished->size() : raw_size,
        [&, source, finished, stored] {
          *stored =
              finished != nullptr ? finished->read() : file.staging->stage(source->assemble(), dataset.coding).read();
        },
        [write, stored] { write(*stored); });
  }
  pipeline.finish();
  if (opened) opened->close();
}

void drain_alone(File& file, Scope scope) {
  for (auto next = file.dirty.begin(); next != file.dirty.end();) {
    const auto dirty = next++;
    drain_dataset(file, *dirty->second, scope);
    if (dirty->second->pending.empty()) file.dirty.erase(dirty);
  }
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

void drain(File& file) {
  if (file.writer != getpid() || (!file.ranks && file.dirty.empty())) return;
  if (file.ranks) {
    drain_with_ranks(file);
  } else {
    drain_alone(file, Scope::everything);
  }
  Session::current().in_flight.forget(*file.staging);
  file.staging->forget_overflow();
  file.wants_drain = false;
}

void drain_unshared_files() {
  for (auto& [number, file] : Session::current().files) {
    if (!file.ranks) drain(file);
  }
}

void settle(const Dataset& dataset) {
  File* file = Session::current().staging_file(dataset);
  if (file == nullptr) return;
  if (file->ranks) {
    file->ranks->log.catch_up();
    if (dataset.pending.empty() && !file->ranks->log.mentions(dataset.key.token)) return;
    throw std::runtime_error(
        "the dataset has staged data, which only all the ranks together can store: call H5Fflush first");
  }
  const auto dirty = file->dirty.find(dataset.key.token);
  if (dirty == file->dirty.end() || file->writer != getpid()) return;
  drain_dataset(*file, *dirty->second, Scope::everything);
  file->dirty.erase(dirty);
}

void relieve(const File* in_step) {
  Session& session = Session::current();
  if (session.held_bytes > kPieceMemoryLimit) limit_held_memory(session);
  for (auto& [number, file] : session.files) {
    if (&file == in_step || !(file.wants_drain || file.staging->is_overflowing()) || file.writer != getpid()) continue;
    if (file.ranks) {
      file.wants_drain = true;
      file.staging->spill_overflow();
    } else if (file.wants_drain) {
      drain(file);
    } else {
      config::log_debug("the tiers have no room for more of ", file.name, ": draining");
      drain_alone(file, Scope::finished_chunks);
      file.staging->forget_overflow();
    }
  }
}

}  // namespace hcompress::vol
