// What the `mixed` transform stores about a plane, and how the encoder finds it.
#pragma once

#include "codecs/fitted/whole_numbers.h"

namespace hcompress::codecs {

// The distances to the neighbours that have a part of their own in the model.
struct Neighbourhood {
  // `axes` rise from 1.
  explicit Neighbourhood(const Lags& axes)
      : row(axes.size() > 1 ? axes[1] : 2), layer(axes.size() > 2 ? axes[2] : 0), is_line(axes.size() == 1) {}

  size_t row;
  size_t layer;  // or 0
  bool is_line;
};

// No tap of a plane with these axes reaches further.
size_t reach_of(const Lags& axes, size_t count);

// A constant and taps, with weights in 65536ths.
struct WeightedSum {
  static constexpr int kPrecision = 16;
  static constexpr size_t kMostTaps = 64;

  int64_t constant = 0;
  std::vector<simd::WideTap> taps{};
};

// A miss is the distance from a value to its prediction, in 16ths.
inline constexpr int kMissBits = 4;

struct Spread {
  WeightedSum of_misses{};
  int32_t of_average = 0;  // the weight of the misses' running average
};

// The plane has reach_of() zeros before it.
WeightedSum fit_stencil(const PaddedIntegers& numbers, const Lags& axes, const Mask& mask);
// The spread under which the misses are likeliest. averages[i] is the running average that value i sees.
Spread fit_spread(const PaddedIntegers& misses, const float* averages, const Lags& axes, const Mask& mask);

}  // namespace hcompress::codecs
