#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hcompress::codecs::simd {

struct Tap {
  uint32_t lag = 0;
  uint32_t weight = 0;  // signed, in two's complement
};

// sums[i] is the sum of weight * values[i - lag] over the taps, modulo 2^32.
inline constexpr size_t kStencilBlock = 16;
void weigh_block(const uint32_t* values, std::span<const Tap> taps, uint32_t* sums);

}  // namespace hcompress::codecs::simd
