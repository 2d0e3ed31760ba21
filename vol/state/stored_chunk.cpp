#include "vol/state/stored_chunk.h"

#include "vol/state/session.h"

namespace hcompress::vol {
namespace {

// HDF5 may give the filter mask that a chunk had before its last write. Where the mask is a surprise at that size, the
// index is searched.
ChunkAllocator::Found read(const File* file, const Dataset& dataset, void* handle, const Coords& origin,
                           ChunkAllocator::Reading reading = {}) {
  ChunkAllocator::Found found = (file != nullptr ? file->allocator : ChunkAllocator()).read(handle, origin, reading);
  const engine::ChunkFormat& format = *dataset.coding.format;
  FilterMask& skipped = found.chunk.skipped;
  const bool may_be_stale = file == nullptr || file->mode.writable;
  if (format.may_be_uncompressed(found.chunk.bytes.size(), dataset.geometry.chunk_bytes())) {
    if (may_be_stale && (~skipped & format.all_filters()) != 0) skipped = mask_in_index(handle, origin);
  } else if ((~skipped & format.all_filters()) == 0 && !dataset.deflate) {
    skipped = 0;
  } else if (may_be_stale && skipped != 0) {
    skipped = mask_in_index(handle, origin);
  }
  skipped &= format.all_filters();
  return found;
}

}  // namespace

void store_unfiltered(const Dataset& dataset, void* handle, const Coords& origin, ByteView elements) {
  const FilterMask all = dataset.coding.format->all_filters();
  const size_t old_size = stored_size(handle, origin);
  const bool keeps_mask = old_size == elements.size();
  const bool was_filtered =
      old_size > 0 && (!keeps_mask || read(nullptr, dataset, handle, origin).chunk.skipped != all);
  if (keeps_mask && was_filtered) write_chunk(handle, origin, elements.subspan(1));
  write_chunk(handle, origin, elements, all);
  if (was_filtered || old_size == 0) forget_written_chunk(handle, dataset.geometry, origin);
}

void forget_replaced_chunk(const Dataset& dataset, void* handle, const Coords& origin, size_t old_size) {
  const bool may_have_had_mask = dataset.deflate ? old_size > 0 : old_size == dataset.geometry.chunk_bytes();
  if (may_have_had_mask) forget_written_chunk(handle, dataset.geometry, origin);
}

StoredChunk fetch_chunk(const Dataset& dataset, void* handle, const Coords& origin, bool exact) {
  File* file = Session::current().find_file(dataset.key.file);
  if (file == nullptr) return read(file, dataset, handle, origin).chunk;
  engine::ChunkKey key{dataset.key.token, origin};
  if (auto own = file->staged() != nullptr ? file->queue().find(key, exact) : nullptr)
    return {.staged = std::move(own)};

  using Reading = ChunkAllocator::Reading;
  ChunkAllocator::Found found = read(file, dataset, handle, origin,
                                     file->staged_reads->expects_markers() ? Reading::unless_marked : Reading::all);
  if (found.chunk.skipped != 0) return std::move(found.chunk);
  std::optional<engine::MarkerName> marker = engine::MarkerName::in(found.chunk.bytes);
  if (!marker && found.address) marker = file->staged_reads->split_marker(key, *found.address, found.chunk.bytes);
  if (!marker) return std::move(found.chunk);
  if (!file->staged_reads->expects_markers()) {
    file->staged_reads->set_expects_markers(true);
    return fetch_chunk(dataset, handle, origin, exact);
  }
  engine::MarkedChunk marked{*marker, std::move(key), found.address, found.chunk.bytes.size()};
  if (!file->remote_chunks)
    return {.staged = [reader = file->staged_reads, marked, exact] { return reader->read(marked, exact); }};
  file->remote_chunks->ask_for(marked);
  return {.staged = [reader = file->remote_chunks, marked, exact] { return reader->read(marked, exact); }};
}

std::optional<engine::MarkedChunk> find_marked(const File& file, const Dataset& dataset, void* handle,
                                               const Coords& origin) {
  const ChunkAllocator::Found found = read(&file, dataset, handle, origin, ChunkAllocator::Reading::head);
  const std::optional<engine::MarkerName> marker = engine::MarkerName::in(found.chunk.bytes);
  if (found.chunk.skipped != 0 || !marker) return std::nullopt;
  return engine::MarkedChunk{*marker, {dataset.key.token, origin}, found.address, found.chunk.bytes.size()};
}

}  // namespace hcompress::vol
