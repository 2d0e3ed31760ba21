// For a field that is far smoother than its grid of steps. A few neighbours cannot tell where it passes from one step
// to the next, but a spline through hundreds of them can. The spline is stored, and then where it is wrong.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/transforms/spline.h"

namespace hcompress::codecs {

// Knots as far apart as those of `shape`, or closer, with which the values should take less than `most` bytes.
std::optional<SplineShape> choose_guide(std::span<const int32_t> values, SplineShape shape, size_t most);

// Returns false, with the output to be dropped, where the spline is too far off.
bool encode_guided(std::span<int32_t> values, const SplineShape& shape, StreamWriter& out);
void decode_guided(std::span<int32_t> values, const Lags& axes, StreamReader& in);

}  // namespace hcompress::codecs
