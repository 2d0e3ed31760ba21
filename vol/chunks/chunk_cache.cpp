#include "vol/chunks/chunk_cache.h"

namespace hcompress::vol {
namespace {

constexpr size_t kEntryOverhead = 256;

}  // namespace

DecodedChunk* ChunkCache::find_any(const ObjectKey& owner, const Coords& origin, uint64_t version) {
  const auto chunks = index_.find(owner);
  if (chunks == index_.end()) return nullptr;
  const auto found = chunks->second.find(origin);
  if (found == chunks->second.end() || found->second->version < version) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return &found->second->chunk;
}

Buffer* ChunkCache::find(const ObjectKey& owner, const Coords& origin, uint64_t version) {
  DecodedChunk* const chunk = find_any(owner, origin, version);
  if (chunk == nullptr) return nullptr;
  if (!chunk->rest || chunk->rest->is_complete()) return &chunk->elements;
  remove(entries_.begin());
  return nullptr;
}

void ChunkCache::insert(const ObjectKey& owner, const Coords& origin, DecodedChunk chunk, size_t limit,
                        uint64_t version) {
  erase(owner, origin);
  const size_t bytes = chunk.size() + kEntryOverhead;
  while (!entries_.empty() && bytes_ + bytes > limit) remove(std::prev(entries_.end()));
  std::list<Entry> added;
  added.push_back({owner, origin, std::move(chunk), version});
  index_[owner].emplace(origin, added.begin());
  entries_.splice(entries_.begin(), added);
  bytes_ += bytes;
}

void ChunkCache::erase(const ObjectKey& owner, const Coords& origin) {
  if (find_any(owner, origin) != nullptr) remove(entries_.begin());
}

void ChunkCache::erase(const ObjectKey& owner) {
  const auto chunks = index_.extract(owner);
  if (chunks.empty()) return;
  for (const auto& [origin, position] : chunks.mapped()) {
    bytes_ -= position->chunk.size() + kEntryOverhead;
    entries_.erase(position);
  }
}

void ChunkCache::clear() { *this = {}; }

void ChunkCache::remove(Position position) {
  const auto chunks = index_.find(position->owner);
  chunks->second.erase(position->origin);
  if (chunks->second.empty()) index_.erase(chunks);
  bytes_ -= position->chunk.size() + kEntryOverhead;
  entries_.erase(position);
}

}  // namespace hcompress::vol
