// A cubic B-spline over a box of values, with evenly spaced knots along each axis.
#pragma once

#include <optional>
#include <vector>

#include "codecs/base/scratch.h"

namespace hcompress::codecs {

struct SplineAxis {
  size_t length = 1;
  int log_spacing = 0;  // of the knots; with 0, each place along this axis has a spline of its own

  size_t coefficients() const { return log_spacing == 0 ? length : ((length - 1) >> log_spacing) + 4; }
};
// Fastest axis first. No axis has more coefficients than values.
using SplineShape = std::vector<SplineAxis>;

inline constexpr size_t kShortestSpline = 16;
inline constexpr int kLeastLogSpacing = 2;
inline constexpr int kMostLogSpacing = 10;

// From the distances between neighbours, which rise from 1. Nothing unless they cut `count` values into a box.
std::optional<SplineShape> box_of(std::span<const uint32_t> axes, size_t count);
size_t coefficient_count(const SplineShape& shape);

// Both take floats in `numbers` and leave floats there. They give the same bits on every CPU.
// From values to the coefficients with the least squared error.
void fit_spline(const SplineShape& shape, Buffer& numbers);
void evaluate_spline(const SplineShape& shape, Buffer& numbers);

}  // namespace hcompress::codecs
