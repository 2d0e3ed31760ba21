// From HDF5's selections to chunks.
#pragma once

#include <vector>

#include "vol/chunks/chunk_plan.h"
#include "vol/chunks/decomposition.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

struct Selection {
  std::vector<ChunkPlan> chunks;
  bool may_repeat = false;  // a list of points can name an element twice
};

struct Extent {
  Coords dims;
  Coords max_dims;
};

Extent extent_of(hid_t space);

// `as_contiguous`: HDF5 then goes by the elements' positions in `file_space`, whatever its shape. Throws if the
// selections are out of bounds or differ in size.
Selection select_chunks(const Geometry& geometry, bool as_contiguous, hid_t memory_space, hid_t file_space);
// Nothing unless the selection is one block within `dims`.
std::optional<Block> selected_block(hid_t file_space, const Coords& dims);

}  // namespace hcompress::vol
