// Byte columns: all the first bytes of a plane's values, then all the second ones, and so on.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

struct ColumnStyle {
  bool zigzag = false;      // the values are signed residuals
  bool byte_delta = false;  // each byte less the one above it
};

// ISOBAR's analyzer: whether a sample of the column looks like uniform noise.
bool is_noise(ByteView column);

// With `skip_noise`, such columns are stored without troubling the coder.
void encode_columns(const Plane& plane, ColumnStyle style, bool skip_noise, const Coder& coder, StreamWriter& out);
void decode_columns(const MutablePlane& plane, ColumnStyle style, StreamReader& in);

}  // namespace hcompress::codecs
