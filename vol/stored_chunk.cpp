#include "vol/stored_chunk.h"

#include "engine/deposits.h"
#include "vol/leftovers.h"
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
  const std::optional<engine::MarkerName> marker =
      found.chunk.filtered ? engine::MarkerName::in(found.chunk.bytes) : std::nullopt;
  // A power cut during a drain can leave a chunk with its head, in the marker's place, and without all of its body.
  if (!marker && file->expects_markers && !file->writable && found.chunk.filtered && !found.chunk.bytes.empty() &&
      !engine::is_intact(found.chunk.bytes)) {
    complete_from_tiers(*file);
    return fetch_chunk(dataset, handle, origin, exact);
  }
  if (!marker) return std::move(found.chunk);
  if (!std::exchange(file->expects_markers, true)) return fetch_chunk(dataset, handle, origin, exact);
  return {.staged = [reader = file->deposits, name = *marker, key = std::move(key), address = found.address,
                     size = found.chunk.bytes.size(), exact] { return reader->read(name, key, address, size, exact); }};
}

}  // namespace hcompress::vol
