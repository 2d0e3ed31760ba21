// Numbers of 2, 4 or 8 bytes that recur. Each distinct value is stored once.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// For measurements with few levels: the values are sorted, and their ranks predicted along the axes.
void encode_dictionary(const Plane& plane, const Method& method, StreamWriter& out);
void decode_dictionary(const MutablePlane& plane, StreamReader& in);

// For symmetric or copied regions: a value is predicted where it first occurs, and named by its number after that.
// A copy, mirrored or not, then counts up or down by one.
void encode_repeat(const Plane& plane, const Method& method, StreamWriter& out);
void decode_repeat(const MutablePlane& plane, StreamReader& in);

}  // namespace hcompress::codecs
