// Indexes chunks on one rank alone, where parallel HDF5 would have every rank index all of them.
//
// That rank opens the file a second time, serially, as the flush under way is going to leave it. The ranks' own HDF5
// never learns of the index, so this is only for the commit that closes the file, and for datasets that had no chunks.
#pragma once

#include "engine/transaction/atomic_file.h"
#include "vol/chunks/geometry.h"
#include "vol/chunks/identity.h"

namespace hcompress::vol {

struct PlacedChunk {
  Coords origin;
  uint64_t address;
  uint64_t size;
};

struct PlacedDataset {
  Token token;
  std::vector<PlacedChunk> chunks;
};

// `flush` holds the flushed metadata of `file`, and gets the index too, once that is complete. `base` is the
// superblock's address. The chunks lie before `end`, the file's, and the result is its new one. Their bytes are neither
// read nor written.
uint64_t index_on_the_side(const std::string& path, tiers::File& file, engine::AtomicFile& flush, uint64_t base,
                           uint64_t end, std::span<const PlacedDataset> datasets);

}  // namespace hcompress::vol
