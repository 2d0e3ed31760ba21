// The list of docs/format-tiers.md with which a closed file ends if it has holes that the connector can reuse.
//
// HDF5 forgets free room at the close, and so never gives it out again. The list therefore stays true whatever other
// programs do to the file, and is merely lost once they append to it.
#pragma once

#include "tiers/fs/storage.h"
#include "tiers/store/free_extents.h"

namespace hcompress::vol {

// For the place `address`. `base` is the size of the user block. Empty if the holes are not worth it.
Buffer hole_list(const tiers::FreeExtents& holes, uint64_t address, uint64_t base);

// Gives the list that ends at `end`, or nothing. The holes are ours from now on, so it is made invalid in the file.
Buffer take_hole_list(tiers::File& file, uint64_t end, uint64_t base);
// What such a list has, and its own room.
tiers::FreeExtents holes_in(ByteView list, uint64_t end, uint64_t base);

// Written just before the end of a list, this makes it invalid.
inline constexpr std::array<uint8_t, 16> kNoHoleList{};

}  // namespace hcompress::vol
