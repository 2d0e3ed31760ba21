// A linear predictor over a value's neighbours, fitted to one plane. Unlike a Lorenzo predictor it averages the noise
// of rounding away, and so tells where between two integers a value is likely to lie.
#pragma once

#include <vector>

#include "codecs/streams/recipe.h"

namespace hcompress::codecs {

// Weights are in 256ths.
inline constexpr int kWeightBits = 8;

// The distances to the neighbours, given those along each axis, which rise from 1. The first is 1, and none is above
// `count`.
Lags stencil_lags(std::span<const uint32_t> axes, size_t count);

// For each lag but the first, the weight of that neighbour's difference from the first. It learns from the blocks of
// kStencilBlock values that start at `blocks`. `values` can be read from the longest lag before to the end of a block.
std::vector<int32_t> fit_weights(const uint32_t* values, const Lags& lags, std::span<const uint32_t> blocks);

}  // namespace hcompress::codecs
