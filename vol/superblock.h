// The flag by which HDF5's newer files say that they are open for writing. A writer that dies leaves it set, and HDF5
// then refuses the file.
#pragma once

#include "tiers/storage.h"

namespace hcompress::vol {

bool has_write_flag(tiers::File& file);
// Changes nothing else, unlike HDF5's own way, which also truncates the file.
void clear_write_flag(tiers::File& file, bool also_for_swmr);

}  // namespace hcompress::vol
