#pragma once

#include <vector>

#include "config/config.h"

namespace hcompress::config {

// A bounded share of shared memory, then of the temporary directory; those of the two that exist.
std::vector<Tier> default_tiers();

}  // namespace hcompress::config
