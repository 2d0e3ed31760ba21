// From chunks that have their room in the file to a file that survives a crash. With ranks, all of this is collective.
#pragma once

#include "vol/hdf5/held_flush.h"
#include "vol/state/session.h"

namespace hcompress::vol {

// Makes the file on disk what it is in memory, with markers for the write-back queue.
void checkpoint(File& file, bool is_closing = false);
// For a file without an AtomicDriver: the first rank commits what HDF5 has written on all of them.
void commit_held_flush(File& file, HeldFlush& held, bool is_only_commit = false);
// Both come after reserving. They fill all that is reserved, or only what the tiers cannot be trusted with.
void fill_all(File& file);
void fill_urgent(File& file);

// HDF5 itself is about to write or free some of its chunks, none of which is staged.
void expect_native_change(const Dataset& dataset);
// These two are for a file without an AtomicDriver.
// Before a new dataset that may be staged. It may get a deleted one's token, and a crash must not give that its chunks.
void commit_deletions(File& file);
// Before a new dataset: after some thousands, a checkpoint keeps HDF5 from writing parts of its metadata on its own.
void make_room_for_metadata(File& file);
// Metadata that HDF5 evicts between two flushes leaves the file on disk in pieces, and may undo a fill.
void stop_evictions(const File& file);
// The file on disk is one that a crash must not spoil.
void protect_metadata(File& file);

}  // namespace hcompress::vol
