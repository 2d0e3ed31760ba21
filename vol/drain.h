// Moves staged data into the native file. What a drain fails to move stays staged, for the next to try again.
#pragma once

#include "vol/session.h"

namespace hcompress::vol {

// Collective if the file has ranks.
void drain(File& file);
// Every file that this process can drain alone.
void drain_unshared_files();
// Before a look at a dataset's storage. Throws if it has staged data that only all the ranks together could drain.
void settle(const Dataset& dataset);
// Keeps memory within its bounds, after a write. `in_step` is a file whose ranks are about to decide on a drain
// together.
void relieve(const File* in_step);

// The two collective calls that drain() and a resize need for a file with ranks.
void drain_with_ranks(File& file);
void shrink_with_ranks(const Access& access, const Coords& extent);

}  // namespace hcompress::vol
