// Synthetic arrays of the kinds that scientific files hold. The built-in model has seen nothing else.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codecs/values/layout.h"

namespace hcompress::engine {

struct TrainingSlab {
  std::string kind;
  codecs::Layout layout;
  std::vector<uint8_t> bytes;  // about 1 MiB at most
};

TrainingSlab synthetic_slab(uint64_t seed);

}  // namespace hcompress::engine
