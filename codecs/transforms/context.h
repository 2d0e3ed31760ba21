// Integers that change little, coded one decision at a time by what their neighbours did. Below two bits a value this
// is far smaller than any code for residuals alone, and several times slower.
#pragma once

#include "codecs/streams/mask.h"
#include "codecs/transforms/spline.h"

namespace hcompress::codecs {

// For signed integers of 4 or 8 bytes. Where they are too large or too rough it notes only that, and both return false.
bool encode_in_context(const Plane& integers, const Method& method, const Mask& mask, StreamWriter& out);
// Absent values are left undefined.
bool decode_in_context(const MutablePlane& integers, const Mask& mask, StreamReader& in);

// --- A linear predictor over a value's neighbours, fitted to one plane. Unlike a Lorenzo predictor it averages the
// noise of rounding away, and so tells where between two integers a value is likely to lie.

// Weights are in 256ths.
inline constexpr int kWeightBits = 8;

// The distances to the neighbours, given those along each axis, which rise from 1. The first is 1, and none is above
// `count`.
Lags stencil_lags(std::span<const uint32_t> axes, size_t count);

// For each lag but the first, the weight of that neighbour's difference from the first. It learns from the blocks of
// kStencilBlock values that start at `blocks`. `values` can be read from the longest lag before to the end of a block.
std::vector<int32_t> fit_weights(const uint32_t* values, const Lags& lags, std::span<const uint32_t> blocks);

// --- For a field that is far smoother than its grid of steps. A few neighbours cannot tell where it passes from one
// step to the next, but a spline through hundreds of them can. The spline is stored, and then where it is wrong.

// Knots as far apart as those of `shape`, or closer, with which the values should take less than `most` bytes.
std::optional<SplineShape> choose_guide(std::span<const int32_t> values, SplineShape shape, size_t most);

// Returns false, with the output to be dropped, where the spline is too far off.
bool encode_guided(std::span<int32_t> values, const SplineShape& shape, StreamWriter& out);
void decode_guided(std::span<int32_t> values, const Lags& axes, StreamReader& in);

}  // namespace hcompress::codecs
