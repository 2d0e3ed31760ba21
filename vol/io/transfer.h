// Reads and writes of the datasets whose data the connector has taken over.
#pragma once

#include "vol/hdf5/conversion.h"
#include "vol/hdf5/selection.h"
#include "vol/state/session.h"

namespace hcompress::vol {

// Never collective: staged and stored data are merged as they are read.
void read_selection(const Access& access, const Selection& selection, Conversion& conversion, void* memory);
// Is done with `memory` when it returns. With `collective`, all the file's ranks call it, and fail together.
void write_selection(const Access& access, const Selection& selection, Conversion& conversion, const void* memory,
                     bool collective);

// The present values of one chunk's selected elements, packed.
Buffer read_packed(const Access& access, const ChunkPlan& plan);

}  // namespace hcompress::vol
