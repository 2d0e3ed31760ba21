// The sections of the filter's parameters, and the one that a reader needs. This knows nothing of options.
#pragma once

#include <span>

#include "codecs/values/layout.h"

namespace hcompress::filter {

// The bytes of the first value are the priority, these flags, the version and the connector's flags. The version is 0,
// so that a bare priority is a valid first value.
inline constexpr unsigned kVersion = 0;
inline constexpr unsigned kHasPins = 1;
inline constexpr unsigned kHasWeights = 2;
inline constexpr unsigned kHasBandwidth = 4;
inline constexpr unsigned kHasAbsError = 8;
inline constexpr unsigned kHasSignificantBits = 16;
inline constexpr unsigned kHasFills = 32;
inline constexpr unsigned kHasRange = 64;
inline constexpr unsigned kHasLayout = 128;

// Only the fastest axes predict.
inline constexpr size_t kMostAxes = 4;

// Both throw std::invalid_argument.
codecs::Layout unpack_layout(std::span<const unsigned> words);
// From all the values. The default layout if they have none, or are of another version.
codecs::Layout layout_in(std::span<const unsigned> values);

}  // namespace hcompress::filter
