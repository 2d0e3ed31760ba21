// Threads fill an open MPI file while the program computes.
//
// With ranks, what they write counts for nothing until all have stopped, and none has seen MPI-IO make a write that
// might have undone it (see WriteWatch). Otherwise it is written again. Until then no tier gives a chunk up, and no
// marker is replaced. So this is safe whatever the MPI library does with the gaps in a write.
#pragma once

#include "vol/state/session.h"

namespace hcompress::vol {

// For any file. With ranks, both are collective, and the first must follow a call that none leaves before all have
// entered it.
void resume_filling(File& file);
void stop_filling(File& file);

// Whether this rank has enough chunks ready for the next call to be worth its messages.
bool wants_prefill(const File& file);
// Collective. Gives each rank's finished chunks room at the end of the file, at no cost to any other rank's index.
void prefill(File& file);

}  // namespace hcompress::vol
