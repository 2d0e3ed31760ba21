// The last step of `lorenzo`, `step` and `dictionary`, which `fitted` and `mixed` replace with one of their own.
#pragma once

#include "codecs/streams/mask.h"

namespace hcompress::codecs {

// `work` has room for the plane, and may be the plane itself, which is then lost.
void encode_numbers(const Plane& plane, const Method& method, const Mask& mask, uint8_t* work, StreamWriter& out);
// Absent values are left undefined.
void decode_numbers(const MutablePlane& plane, Transform transform, const Mask& mask, StreamReader& in);

}  // namespace hcompress::codecs
