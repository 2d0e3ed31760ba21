// The two fields of a file's superblock that we change behind HDF5's back.
#pragma once

#include "tiers/fs/storage.h"

namespace hcompress::vol {

// HDF5's checksum of metadata, which it does not offer to its users.
uint32_t lookup3(std::vector<uint8_t> bytes);

// Where the addresses of the superblock at `address` end, with any checksum. The file's end is among them.
uint64_t end_of_addresses(tiers::File& file, uint64_t address);

// Whether the file is of the plainest kind: HDF5 1.8's format or older, no user block or extension, 64-bit addresses,
// and exactly as long as it says.
bool can_be_extended(tiers::File& file);
// For such a file: makes what was appended to it a part of it.
void take_in_appended_bytes(tiers::File& file);

// HDF5's newer files say by this flag that they are open for writing. A writer that dies leaves it set, and HDF5 then
// refuses the file.
bool has_write_flag(tiers::File& file);
// Changes nothing else, unlike HDF5's own way, which also truncates the file.
void clear_write_flag(tiers::File& file, bool also_for_swmr);

inline constexpr size_t kMostFlaggedSuperblockSize = 48;
// The same for bytes that HDF5 is about to write at the superblock's address, and never for SWMR. Empty if they have no
// such flag.
std::vector<uint8_t> without_write_flag(ByteView bytes);

}  // namespace hcompress::vol
