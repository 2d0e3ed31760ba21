// Measures a directory with a few synced writes.
#pragma once

#include "tiers/fs/storage.h"

namespace hcompress::tiers {

struct Speed {
  double bandwidth = 0;  // bytes a second
  double latency = 0;    // seconds
};

// Writes ever larger blocks, until one takes `seconds` or has `max_bytes`. Leaves no file. Throws as Storage does.
Speed probe(Storage& storage, const std::string& directory, double seconds, uint64_t max_bytes);

}  // namespace hcompress::tiers
