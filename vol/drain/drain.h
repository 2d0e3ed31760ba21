// Moves staged data towards the native file. What a drain fails to move stays staged, for the next to try again.
#pragma once

#include "vol/state/session.h"

namespace hcompress::vol {

// What a call has to find in the file: each chunk's room and size, or its bytes too.
enum class Need : uint8_t { index, bytes };

// These three are collective if the file has ranks.
void drain(File& file, Need need = Need::bytes);
// Before a close. With `defers`, chunks that are safe in the tiers stay there, under markers. With `is_last`, HDF5
// is about to let go of the file and all its objects.
void commit_for_close(File& file, bool defers, bool is_last = false);
// A commit for a file that stays open.
void flush(File& file);

// Every file that this process can drain alone.
void drain_unshared_files();
// Before a look at a dataset's storage. Throws if it has staged data that only all the ranks together could drain.
void drain_dataset(const ObjectKey& key, Need need = Need::bytes);
inline void drain_dataset(const Dataset& dataset, Need need = Need::bytes) { drain_dataset(dataset.key, need); }
// Before HDF5 frees the chunks of a serial file's dataset. What has no room in the file yet stays as it is.
void finish_filling(File& file, const Token& dataset);
// Keeps memory within its bounds, after a write. `in_step` is a file whose ranks are about to decide on a drain
// together.
void limit_memory(const File* in_step);

// A serial file drains while it is open: a whole chunk is noted, and reserved once it is compressed.
void note_whole_chunk(File& file, const Dataset& dataset, const Coords& origin);
void drain_ahead(File& file);

// The two collective calls that drain() and a resize need for a file with ranks. The first leaves the chunks that are
// reserved to `write_back`, after which every rank must be able to read them. In haste, none is compressed harder.
void drain_with_ranks(File& file, bool is_in_haste, bool is_last, const std::function<void()>& write_back);
void shrink_with_ranks(const Access& access, const Coords& extent);
// Collective: the ranks are going to write that much more, or with 0 may have written much.
void share_probe(File& file, uint64_t more_bytes);

}  // namespace hcompress::vol
