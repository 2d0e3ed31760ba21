// Decoded chunks, so that reading one in several steps decodes it once.
#pragma once

#include <list>
#include <map>

#include "engine/encode/lazy_chunk.h"
#include "vol/chunks/geometry.h"
#include "vol/chunks/identity.h"

namespace hcompress::vol {

struct DecodedChunk {
  Buffer elements;
  std::unique_ptr<engine::LazyChunk> rest{};  // set while some sub-tasks are missing from them

  size_t size() const { return elements.size() + (rest ? rest->stored_size() : 0); }
};

class ChunkCache {
 public:
  // An entry follows this process's writes, and has those of other ranks up to its version. Null if absent, or older.
  DecodedChunk* find_any(const ObjectKey& owner, const Coords& origin, uint64_t version = 0);
  // The same, but one that is decoded only in part is dropped.
  Buffer* find(const ObjectKey& owner, const Coords& origin, uint64_t version = 0);
  // Drops the chunks used longest ago until all fit in `limit` bytes, but always keeps this one.
  void insert(const ObjectKey& owner, const Coords& origin, DecodedChunk chunk, size_t limit, uint64_t version = 0);
  void erase(const ObjectKey& owner, const Coords& origin);
  void erase(const ObjectKey& owner);
  void clear();

 private:
  struct Entry {
    ObjectKey owner;
    Coords origin;
    DecodedChunk chunk;
    uint64_t version;
  };
  using Position = std::list<Entry>::iterator;

  void remove(Position position);

  std::list<Entry> entries_;  // the latest first
  std::map<ObjectKey, std::map<Coords, Position>> index_;
  size_t bytes_ = 0;
};

}  // namespace hcompress::vol
