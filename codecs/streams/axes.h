// The distances between neighbours along each axis of a plane, as the transforms that use them all store them.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// Those of `wanted` that rise from 1 and lie within `count` values.
inline Lags usable_axes(const Lags& wanted, size_t count) {
  Lags rising{1};
  for (const uint32_t axis : wanted) {
    if (axis > rising.back() && axis < count && rising.size() < kMostAxes) rising.push_back(axis);
  }
  return rising;
}

inline void write_axes(const Lags& axes, StreamWriter& out) {
  out.note(axes.size() - 1);
  for (const uint32_t axis : std::span(axes).subspan(1)) out.note(axis);
}

inline Lags read_axes(size_t count, StreamReader& in) {
  Lags axes(1 + in.number(kMostAxes - 1), 1);
  for (size_t a = 1; a < axes.size(); ++a) {
    axes[a] = static_cast<uint32_t>(in.number(count - 1));
    require_intact(axes[a] > axes[a - 1], "its axes are out of order");
  }
  return axes;
}

}  // namespace hcompress::codecs
