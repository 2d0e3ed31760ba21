// Gives an empty dataset other chunks, which HDF5 does not offer: a new dataset takes its name and its handle.
#pragma once

#include "vol/hdf5/native.h"

namespace hcompress::vol {

// Whether nothing but its name and this handle lead to it, and a new one can be made just like it. Tokens and
// references that the program may have are for the caller to rule out.
bool is_replaceable(void* file, void* dataset);
// Under MPI both are collective. The dataset's token changes.
void replace_with_chunk(void* file, void* dataset, const Coords& chunk);

}  // namespace hcompress::vol
