// The one kernel that changes values.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hcompress::codecs::simd {

inline constexpr size_t kMostFills = 3;

// All the numbers are ones that the floats' own type holds.
struct Rounding {
  double step = 0;        // round to multiples of this, if it is not zero,
  double most_error = 0;  // where that is no further off than this
  int dropped_bits = 0;   // round away so many low bits instead,
  double drop_below = 0;  // of the normal numbers whose magnitude is below this
  size_t fill_count = 0;
  std::array<double, kMostFills> fills{};  // no value is changed from or into one of these
};

// For floats of width 4 or 8. Whatever it cannot round as asked stays as it is, and a second call changes nothing.
// `out` may be `values`.
void round_floats(size_t width, const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out);

}  // namespace hcompress::codecs::simd
