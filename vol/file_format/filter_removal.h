// Takes our filter off datasets of a file that HDF5 has closed. HDF5 has no call for that, and a new dataset would not
// be the one that references and dimension scales point to. The layouts are those of its File Format Specification.
#pragma once

#include <span>

#include "tiers/fs/storage.h"
#include "vol/chunks/identity.h"

namespace hcompress::vol {

// Our filter must be the only one that they have. Gives false, and changes nothing, unless the file is of the plainest
// kind (superblock.h) and all have a version 1 B-tree. No value is overwritten, and each step leaves a sound file.
bool remove_filter(tiers::File& file, const std::string& directory, std::span<const Token> datasets);

}  // namespace hcompress::vol
