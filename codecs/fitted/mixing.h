// Integers coded one at a time. Each is predicted by a mix of a fitted stencil and three plain predictors, which count
// by how well they did nearby, and its residual is coded by how large those around it were.
#pragma once

#include "codecs/fitted/mixing_model.h"

namespace hcompress::codecs {

// `axes` rise from 1, and the numbers have reach_of() zeros before them. Absent ones are changed.
void encode_mixing(const PaddedIntegers& numbers, const Lags& axes, const Mask& mask, StreamWriter& out);
void decode_mixing(const PaddedIntegers& numbers, const Lags& axes, const Mask& mask, StreamReader& in);

}  // namespace hcompress::codecs
