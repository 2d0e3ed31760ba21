// Floats that were once decimals, or integers times a scale: the integers are predicted, and a correction makes each
// value exact. For floats of 4 and 8 bytes.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// Whether every point within reach is a finite number in floats of that width. NaN's bits would depend on the CPU.
bool is_usable(const simd::Grid& grid, size_t width);

// These serve `context` too, which differs only in how it codes the integers.
void encode_step(const Plane& plane, const simd::Grid& grid, const Method& method, StreamWriter& out);
void decode_step(const MutablePlane& plane, Transform transform, StreamReader& in);

}  // namespace hcompress::codecs
