#include "vol/stored_chunk.h"

#include "vol/session.h"

namespace hcompress::vol {

StoredChunk fetch_chunk(const Dataset& dataset, void* handle, const Coords& origin, bool exact) {
  File* file = Session::current().find_file(dataset.key.file);
  if (file == nullptr) return read_chunk(handle, origin);
  engine::ChunkKey key{dataset.key.token, origin};
  if (auto own = file->backlog() != nullptr ? file->backlog()->find(key, exact) : nullptr)
    return {.staged = std::move(own)};

  using Reading = ChunkSpace::Reading;
  ChunkSpace::Found found =
      file->space.read(handle, origin, file->expects_markers ? Reading::unless_marked : Reading::all);
  if (!found.chunk.filtered) return std::move(found.chunk);
  std::optional<engine::MarkerName> marker = engine::MarkerName::in(found.chunk.bytes);
  if (!marker && found.address) marker = file->deposits->split_marker(key, *found.address, found.chunk.bytes);
  if (!marker) return std::move(found.chunk);
  if (!std::exchange(file->expects_markers, true)) return fetch_chunk(dataset, handle, origin, exact);
  return {.staged = [reader = file->deposits, name = *marker, key = std::move(key), address = found.address,
                     size = found.chunk.bytes.size(), exact] { return reader->read(name, key, address, size, exact); }};
}

}  // namespace hcompress::vol
