// Integers that change little, coded one decision at a time by what their neighbours did. Below two bits a value this
// is far smaller than any code for residuals alone, and several times slower.
#pragma once

#include "codecs/transforms/mask.h"

namespace hcompress::codecs {

// For signed integers of 4 or 8 bytes. Where they are too large or too rough it notes only that, and both return false.
bool encode_in_context(const Plane& integers, const Method& method, const Mask& mask, StreamWriter& out);
// Absent values are left undefined.
bool decode_in_context(const MutablePlane& integers, const Mask& mask, StreamReader& in);

}  // namespace hcompress::codecs
