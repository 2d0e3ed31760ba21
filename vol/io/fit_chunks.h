// Has the chunks of a contiguous dataset follow the ranks' blocks, which only its first write shows.
#pragma once

#include "vol/state/session.h"

namespace hcompress::vol {

// For a dataset that is asked for as contiguous.
Coords chunk_for_new(const File& file, const Coords& dims, size_t element_size);
// For each new dataset with the filter.
void note_new_dataset(File& file, const Dataset& dataset);
// Collective, before a collective write. The session may describe the handle anew.
void fit_chunks(File& file, void* handle, hid_t file_space);

}  // namespace hcompress::vol
