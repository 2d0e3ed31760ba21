// The inputs of the regression. They are measured for each candidate, since they describe what its transform leaves.
#pragma once

#include <array>
#include <string_view>

namespace hcompress::engine {

// Sizes are shares of the raw size, and logarithms are to base 2.
inline constexpr auto kFeatureNames = std::to_array<std::string_view>({
    "one",
    "log_size",  // the analyzer's own estimate of the result
    "size",
    "log_matched",   // what that estimate credits to repeated sequences
    "log_novel",     // values that occur for the first time, where that matters
    "unseen",        // near 1 where the estimate rests on too few of the sample's values
    "log_changing",  // values that differ from the one before
    "busy",          // bytes that pass through the entropy coder
    "per_byte",      // values
    "smallness",     // how much fixed costs weigh
    "lags",
    "distinct",   // values, as a share of all
    "opaque",     // 1 unless the values are numbers
    "log_probe",  // what lz4 leaves of a stretch
    "has_fill",
    "log_best",  // the least log_size of any transform
});

using Features = std::array<double, kFeatureNames.size()>;

// The place of a feature in Features.
consteval size_t feature(std::string_view name) {
  size_t index = 0;
  while (kFeatureNames.at(index) != name) ++index;
  return index;
}

}  // namespace hcompress::engine
