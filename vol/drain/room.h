// Gives chunks their room in the file, where possible in space that the file on disk does not use.
#pragma once

#include "vol/state/session.h"

namespace hcompress::vol {

struct RoomHints {
  uint64_t alignment = 1;
  bool is_new = false;  // for certain, which saves a lookup
  bool is_urgent = false;
  uint64_t address = 0;     // of room at the end of the file that was set aside for it
  bool is_written = false;  // there
};

// Leaves the bytes to the write-back queue, which must be paused unless the chunk is new. Under MPI, `dataset` and
// `bytes` are null on every rank but the owner.
void reserve(File& file, void* handle, const FileSpace::Chunk& chunk, Dataset* dataset, const engine::Staged* bytes,
             const RoomHints& hints = {});

// For a serial file that steers its space. Stores the chunk at once, and gives where.
uint64_t store_for_updates(File& file, void* handle, Dataset& dataset, const Coords& origin, ByteView elements);

// Likewise, just after a commit: moves the last chunks into holes if that is worth it. Gives whether it has.
bool move_chunks_into_holes(File& file);

// Collective. The first takes over the holes that an earlier writer has listed. The second cuts off those at the end
// and lists the others, just before HDF5 closes the file; it gives where the list ends.
void adopt_holes(File& file);
std::optional<uint64_t> list_holes(File& file);

}  // namespace hcompress::vol
