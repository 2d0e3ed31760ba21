// Floats within an error bound, as quantised wavelet packets and corrections of the values that those miss. The result
// is on no grid, so coding it again would add to the error.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// For floats of 4 or 8 bytes. Each value is checked against the tolerance as the decoder will give it.
void encode_wavelet(const Plane& plane, const Lags& axes, const Tolerance& tolerance, StreamWriter& out);
void decode_wavelet(const MutablePlane& plane, StreamReader& in);

}  // namespace hcompress::codecs
