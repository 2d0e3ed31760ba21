#include "codecs/transforms/transforms.h"

#include "codecs/transforms/columns.h"
#include "codecs/transforms/numbers.h"
#include "codecs/wavelet/wavelet.h"

namespace hcompress::codecs {
namespace {

void decode_constant(const MutablePlane& plane, StreamReader& in) {
  in.read(plane.bytes().first(plane.width));
  for (size_t done = plane.width; done < plane.size(); done *= 2) {
    std::memcpy(plane.data + done, plane.data, std::min(done, plane.size() - done));
  }
}

}  // namespace

void encode_lorenzo(const Plane& plane, const Method& method, StreamWriter& out) {
  const Mask mask(plane, method.fill, method.coder, out);
  Scratch work(plane.size());
  encode_numbers(plane, method, mask, work.data(), out);
}

void decode_lorenzo(const MutablePlane& plane, Transform transform, StreamReader& in) {
  const Mask mask(plane.count, in);
  decode_numbers(plane, transform, mask, in);
  mask.restore(plane);
}

bool accepts(Transform transform, const ValueType& type) {
  switch (transform) {
    case Transform::primacy:
    case Transform::step:
    case Transform::context:
    case Transform::wavelet:
      return type.is_wide_float();
    case Transform::fitted:
    case Transform::mixed:
    case Transform::lorenzo:
    case Transform::narrow:
    case Transform::masked:
      return type.is_number();
    case Transform::dictionary:
    case Transform::repeat:
      return type.is_number() && type.width > 1;
    case Transform::fields:
      return false;
    default:
      return true;
  }
}

Transform nearest_possible(const Plane& plane, const Method& method) {
  const Transform wanted = method.transform;
  const bool lacks_something = (wanted == Transform::wavelet && !method.tolerance) ||
                               (wanted == Transform::constant && !is_constant(plane.bytes(), plane.width)) ||
                               ((wanted == Transform::step || wanted == Transform::context) &&
                                !(method.grid && is_usable(*method.grid, plane.width)));
  if (accepts(wanted, plane) && !lacks_something) return wanted;
  if (wanted == Transform::primacy) return Transform::isobar;
  return plane.is_number() ? Transform::lorenzo : Transform::shuffle;
}

void encode_plane(const Plane& plane, Transform transform, const Method& method, StreamWriter& out) {
  switch (transform) {
    case Transform::none:
      out.add(plane.bytes(), method.coder);
      break;
    case Transform::shuffle:
    case Transform::delta:
    case Transform::isobar:
      encode_columns(plane, {.byte_delta = transform == Transform::delta}, transform == Transform::isobar, method.coder,
                     out);
      break;
    case Transform::primacy:
      encode_primacy(plane, method.coder, out);
      break;
    case Transform::step:
    case Transform::context:
      encode_step(plane, method.grid.value_or(simd::Grid{}), method, out);
      break;
    case Transform::dictionary:
      encode_dictionary(plane, method, out);
      break;
    case Transform::repeat:
      encode_repeat(plane, method, out);
      break;
    case Transform::constant:
      out.add(plane.bytes().first(plane.width), method.coder);
      break;
    case Transform::fitted:
    case Transform::mixed:
      encode_fitted(plane, method, out);
      break;
    case Transform::wavelet:
      encode_wavelet(plane, method.axes, method.tolerance.value_or(Tolerance{}), out);
      break;
    default:
      encode_lorenzo(plane, method, out);
  }
}

void decode_plane(const MutablePlane& plane, Transform transform, StreamReader& in) {
  require_intact(accepts(transform, plane), "its transform does not fit its type");
  switch (transform) {
    case Transform::none:
      in.read(plane.bytes());
      break;
    case Transform::shuffle:
    case Transform::delta:
    case Transform::isobar:
      decode_columns(plane, {.byte_delta = transform == Transform::delta}, in);
      break;
    case Transform::primacy:
      decode_primacy(plane, in);
      break;
    case Transform::step:
    case Transform::context:
      decode_step(plane, transform, in);
      break;
    case Transform::dictionary:
      decode_dictionary(plane, transform, in);
      break;
    case Transform::repeat:
      decode_repeat(plane, in);
      break;
    case Transform::constant:
      decode_constant(plane, in);
      break;
    case Transform::fitted:
    case Transform::mixed:
      decode_fitted(plane, transform, in);
      break;
    case Transform::wavelet:
      decode_wavelet(plane, in);
      break;
    default:
      decode_lorenzo(plane, transform, in);
  }
}

}  // namespace hcompress::codecs
