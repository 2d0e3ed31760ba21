// Reads and writes of the datasets whose data the connector has taken over.
#pragma once

#include "vol/hdf5/conversion.h"
#include "vol/hdf5/selection.h"
#include "vol/state/session.h"

namespace hcompress::vol {

// Never collective: staged and stored data are merged as they are read.
void read_chunks(const Access& access, std::span<const ChunkPlan> plans, Conversion& conversion, void* memory);

struct Read {
  const Selection& selection;
  Conversion& conversion;
  void* memory;
};

// All the ranks of a file with remote chunks call it, and serve each other. Each fails for itself.
void read_in_step(const Access& access, const std::function<Read()>& prepare);

struct Write {
  const Selection& selection;
  Conversion& conversion;
  const void* memory;
};

// Both are done with the memory when they return.
void write_selection(const Access& access, const Write& write);
// All the file's ranks call it, and fail together. False if `prepare` gave nothing on any of them.
bool write_in_step(const Access& access, const std::function<std::optional<Write>()>& prepare);

// The present values of one chunk's selected elements, packed.
Buffer read_packed(const Access& access, const ChunkPlan& plan);

}  // namespace hcompress::vol
