// The spacing of the values that occur: measured and converted data uses few of the numbers that its type can hold.
#pragma once

#include <optional>

#include "codecs/simd/kernels.h"
#include "engine/analysis/sample.h"

namespace hcompress::engine {

struct Levels {
  int low_zeros = 0;                       // low bits that are zero in all values
  std::optional<codecs::simd::Grid> grid;  // that nearly all values lie on, or next to
  double correction_bits = 0;              // for each value, on that grid
  double steps_apart = 1;                  // of the levels in use, where the data was coarser than a known grid
  // Of a few distinct values: their number, and the log2 of the gaps between them, in units of the last place.
  size_t sampled = 0;
  double mean_gap_bits = 0;
  double small_gap_bits = 0;
};

// A `known` grid spares the search for one.
Levels measure_levels(const Sample& sample, std::optional<uint64_t> fill,
                      const std::optional<codecs::simd::Grid>& known);

}  // namespace hcompress::engine
