// Who else may be using a file.
#pragma once

#include <string>

namespace hcompress::tiers {

bool is_on_network(const std::string& path);
// Sees any writer of the user's own local file, and otherwise one that holds HDF5's lock. True if it cannot be read.
bool has_writer(const std::string& path);

}  // namespace hcompress::tiers
