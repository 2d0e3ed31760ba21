#include "codecs/transforms/numbers.h"

#include "codecs/fitted/cascade.h"
#include "codecs/fitted/mixing.h"
#include "codecs/streams/axes.h"
#include "codecs/transforms/predicted.h"

namespace hcompress::codecs {
namespace {

bool encode_by_fitting(const Plane& plane, const Method& method, const Mask& mask, StreamWriter& out) {
  const bool mixed = method.transform == Transform::mixed;
  const Lags axes = usable_axes(method.axes, plane.count);
  const PaddedIntegers numbers(mixed ? reach_of(axes, plane.count) : 0, plane.count);
  const StreamWriter::Mark start = out.mark();
  out.note(1);
  if (!to_whole_numbers(plane, mask, numbers, out)) {
    out.drop(start, out.mark());
    out.note(0);
    return false;
  }
  const bool has_gaps = mask.bits() != nullptr;
  if (has_gaps && !mixed) simd::hold_gaps(4, numbers.bytes(), plane.count, mask.bits(), axes[axes.size() > 1 ? 1 : 0]);
  encode_cascade(numbers, axes, method.lags, has_gaps && mixed ? Fitting{.most_taps = 0} : method.fitting, out);
  if (mixed) {
    write_axes(axes, out);
    encode_mixing(numbers, axes, mask, out);
  } else {
    encode_predicted({numbers.plane(), numbers.bytes(), plane.count}, {}, method.coder, numbers.bytes(), out);
  }
  return true;
}

void decode_by_fitting(const MutablePlane& plane, bool mixed, const Mask& mask, StreamReader& in) {
  const FromWholeNumbers conversion(plane, in);
  const Cascade cascade(plane.count, in);
  const Lags axes = mixed ? read_axes(plane.count, in) : Lags{};
  const PaddedIntegers numbers(mixed ? reach_of(axes, plane.count) : 0, plane.count);
  mixed ? decode_mixing(numbers, axes, mask, in) : decode_predicted(numbers.plane(), nullptr, in);
  if (!mixed) convert_little_endian(numbers.data(), numbers.size());
  cascade.add_predictions(numbers);
  conversion.finish(numbers, mask, plane);
}

}  // namespace

void encode_numbers(const Plane& plane, const Method& method, const Mask& mask, uint8_t* work, StreamWriter& out) {
  if (is_fitted(method.transform) && encode_by_fitting(plane, method, mask, out)) return;
  encode_predicted(plane, {method.lags, method.low_zeros, &mask}, method.coder, work, out);
}

void decode_numbers(const MutablePlane& plane, Transform transform, const Mask& mask, StreamReader& in) {
  if (is_fitted(transform) && in.number(1) == 1)
    return decode_by_fitting(plane, transform == Transform::mixed, mask, in);
  decode_predicted(plane, &mask, in);
}

}  // namespace hcompress::codecs
