// Gives back the room of staged files that were deleted, as a checkpoint is when the next one takes its name.
#pragma once

#include "engine/recovery/staged_reads.h"

namespace hcompress::engine {

// For those beside `successor`, a file that was written after them. One that may have been copied first keeps its data.
// With `before`, in nanoseconds since 1970, only the data of files that were made before then goes.
void reclaim_deleted(const tiers::Catalog& catalog, const std::string& successor, uint64_t before = UINT64_MAX);
// With each staged file that is still there for a successor.
void reclaim_deleted(const tiers::Catalog& catalog);

}  // namespace hcompress::engine
