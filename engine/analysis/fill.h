// Finds a value that marks missing data, declared or not.
#pragma once

#include <optional>

#include "codecs/simd/kernels.h"
#include "engine/analysis/sample.h"

namespace hcompress::engine {

struct Fill {
  uint64_t bits = 0;
  double share = 0;  // of the values
  double edges = 0;  // share of the neighbours of which just one is the fill value
};

// The value, if any, that is common and lies so far from its neighbours that cutting it out pays.
// `grid` is one that the values were rounded to.
std::optional<Fill> find_fill(const Sample& sample, const std::optional<codecs::simd::Grid>& grid);

}  // namespace hcompress::engine
