// A chunk as its file has it, or is going to once the tiers are drained.
#pragma once

#include "vol/state/file.h"

namespace hcompress::vol {

// With `exact`, bytes that are still staged are the very ones that the file has room for.
StoredChunk fetch_chunk(const Dataset& dataset, void* handle, const Coords& origin, bool exact = false);
// Nothing unless the file has a pending marker in its place.
std::optional<engine::MarkedChunk> find_marked(const File& file, const Dataset& dataset, void* handle,
                                               const Coords& origin);
// Stores it at once, in a serial file, as HDF5 would without the filter. It then keeps its size and its place.
void store_unfiltered(const Dataset& dataset, void* handle, const Coords& origin, ByteView elements);
// After a chunk has taken the place of one of `old_size`, whose filter mask HDF5 would go on using.
void forget_replaced_chunk(const Dataset& dataset, void* handle, const Coords& origin, size_t old_size);

}  // namespace hcompress::vol
