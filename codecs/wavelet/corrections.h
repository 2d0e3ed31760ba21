// From what the wavelets give to the values: those that are too far off are moved, and some are stored exactly.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// The wavelets work on each value's distance from the middle of its limits, in units of the error allowed.
struct Units {
  double lowest = 0;
  double highest = 0;
  double unit = 1;

  double middle() const { return lowest / 2 + highest / 2; }
};

// Whether a value has to come back exactly.
template <typename Float>
bool stays_exact(Float value, const Tolerance& tolerance) {
  return !(value >= tolerance.lowest && value <= tolerance.highest) || value == 0 ||
         std::ranges::any_of(tolerance.fills, [value](double fill) { return value == fill; });
}

// `axes` rise from 1.
void encode_corrections(const Plane& plane, const float* approximations, const Lags& axes, const Units& units,
                        const Tolerance& tolerance, StreamWriter& out);
void decode_corrections(const MutablePlane& plane, const float* approximations, const Lags& axes, const Units& units,
                        StreamReader& in);

}  // namespace hcompress::codecs
