#include "codecs/transforms/transforms.h"

#include <cmath>

#include "codecs/transforms/context.h"
#include "codecs/transforms/numbers.h"
#include "codecs/transforms/predicted.h"

namespace hcompress::codecs {

bool is_usable(const simd::Grid& grid, size_t width) {
  const double limit = width == 4 ? 1e30 : 1e280;
  return grid.factor >= 1 / limit && grid.factor <= limit && std::abs(grid.offset) <= limit;
}

void encode_step(const Plane& plane, const simd::Grid& grid, const Method& method, StreamWriter& out) {
  const Mask mask(plane, method.fill, method.coder, out);
  Scratch steps(plane.size());
  Scratch corrections(plane.size());
  simd::split_steps(plane.width, plane.data, plane.count, grid, steps.data(), corrections.data());
  if (mask.bits() != nullptr) simd::fill_gaps(plane.width, corrections.data(), plane.count, mask.bits(), 0);
  const bool exact = corrections.data()[0] == 0 && is_constant(corrections.bytes());
  out.note_real(grid.offset);
  out.note_real(grid.factor);
  out.note(grid.divides ? 1 : 0);
  out.note(exact ? 0 : 1);

  const ValueType integers{Kind::signed_integer, plane.width};
  const Plane whole_steps{integers, steps.data(), plane.count};
  if (method.transform != Transform::context || !encode_in_context(whole_steps, method, mask, out)) {
    encode_numbers(whole_steps, method.for_integers(), mask, steps.data(), out);
  }
  if (exact) return;
  encode_predicted({integers, corrections.data(), plane.count}, {.mask = &mask}, method.coder, corrections.data(), out);
}

void decode_step(const MutablePlane& plane, Transform transform, StreamReader& in) {
  const Mask mask(plane.count, in);
  const simd::Grid grid{in.real(), in.real(), in.number(1) == 1};
  require_intact(is_usable(grid, plane.width), "its step is out of range");
  const bool exact = in.number(1) == 0;

  const ValueType integers{Kind::signed_integer, plane.width};
  const MutablePlane whole_steps{integers, plane.data, plane.count};
  if (transform != Transform::context || !decode_in_context(whole_steps, mask, in))
    decode_numbers(whole_steps, transform, mask, in);
  Scratch corrections(exact ? 0 : plane.size());
  if (!exact) decode_predicted({integers, corrections.data(), plane.count}, &mask, in);
  simd::merge_steps(plane.width, plane.data, plane.count, grid, exact ? nullptr : corrections.data());
  mask.restore(plane);
}

}  // namespace hcompress::codecs
