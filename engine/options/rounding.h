// Spends the error that a user allows: each float is rounded by itself, and the result is then coded without loss.
#pragma once

#include "codecs/streams/recipe.h"
#include "codecs/values/plane.h"
#include "engine/options/accuracy.h"

namespace hcompress::engine {

// The elements with their floats rounded, in `memory`; or `elements` itself where nothing is to be rounded. A value's
// result depends on its type and the accuracy alone, and rounding it again changes nothing.
ByteView rounded(ByteView elements, const codecs::Layout& layout, const Accuracy& accuracy, Buffer& memory);

// The grid on which that leaves the values of one part, if there is one that `step` can use.
std::optional<codecs::simd::Grid> grid_of(const codecs::Part& part, const codecs::Layout& layout,
                                          const Accuracy& accuracy);

// The same bound for `wavelet`, where there is such a grid.
codecs::Tolerance tolerance_of(const codecs::Part& part, const codecs::Layout& layout, const Accuracy& accuracy);

// The value of a little-endian IEEE float of 2, 4 or 8 bytes.
double float_at(const uint8_t* bytes, size_t width);

}  // namespace hcompress::engine
