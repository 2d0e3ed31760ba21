// Whether rounded values are far smoother than their grid, as those of a well-resolved simulation are.
#pragma once

#include "codecs/streams/recipe.h"
#include "codecs/values/plane.h"

namespace hcompress::engine {

struct Smoothness {
  std::vector<uint8_t> log_spacings;  // of a spline's knots along each axis, or 0; empty where all would be 0
  bool along_all = false;             // of the axes that are long enough to tell
};

// For floats on a grid with this step.
Smoothness measure_smoothness(const codecs::Plane& plane, const codecs::Lags& axes, double step);

}  // namespace hcompress::engine
