#include "vol/state/stored_chunk.h"

#include "vol/state/session.h"

namespace hcompress::vol {
namespace {

// HDF5 may give the filter mask that a chunk had before its last write, so the size has the first word.
ChunkAllocator::Found read(const ChunkAllocator& space, const Dataset& dataset, void* handle, const Coords& origin,
                           ChunkAllocator::Reading reading) {
  ChunkAllocator::Found found = space.read(handle, origin, reading);
  StoredChunk& chunk = found.chunk;
  chunk.filtered =
      chunk.bytes.size() != dataset.geometry.chunk_bytes() || (chunk.filtered && is_filtered_in_index(handle, origin));
  return found;
}

}  // namespace

void store_unfiltered(const Dataset& dataset, void* handle, const Coords& origin, ByteView elements) {
  const size_t old_size = stored_size(handle, origin);
  const bool keeps_mask = old_size == elements.size();
  const bool was_filtered = old_size > 0 && (!keeps_mask || read({}, dataset, handle, origin, {}).chunk.filtered);
  if (keeps_mask && was_filtered) write_chunk(handle, origin, elements.subspan(1));
  write_chunk(handle, origin, elements, false);
  if (was_filtered || old_size == 0) forget_written_chunk(handle, dataset.geometry, origin);
}

StoredChunk fetch_chunk(const Dataset& dataset, void* handle, const Coords& origin, bool exact) {
  File* file = Session::current().find_file(dataset.key.file);
  if (file == nullptr) return read({}, dataset, handle, origin, {}).chunk;
  engine::ChunkKey key{dataset.key.token, origin};
  if (auto own = file->staged() != nullptr ? file->queue().find(key, exact) : nullptr)
    return {.staged = std::move(own)};

  using Reading = ChunkAllocator::Reading;
  ChunkAllocator::Found found = read(file->allocator, dataset, handle, origin,
                                     file->staged_reads->expects_markers() ? Reading::unless_marked : Reading::all);
  if (!found.chunk.filtered) return std::move(found.chunk);
  std::optional<engine::MarkerName> marker = engine::MarkerName::in(found.chunk.bytes);
  if (!marker && found.address) marker = file->staged_reads->split_marker(key, *found.address, found.chunk.bytes);
  if (!marker) return std::move(found.chunk);
  if (!file->staged_reads->expects_markers()) {
    file->staged_reads->set_expects_markers(true);
    return fetch_chunk(dataset, handle, origin, exact);
  }
  return {.staged = [reader = file->staged_reads, name = *marker, key = std::move(key), address = found.address,
                     size = found.chunk.bytes.size(), exact] { return reader->read(name, key, address, size, exact); }};
}

}  // namespace hcompress::vol
