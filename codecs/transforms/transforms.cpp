#include "codecs/transforms/transforms.h"

#include "codecs/transforms/columns.h"
#include "codecs/transforms/numbers.h"
#include "codecs/wavelet/wavelet.h"

namespace hcompress::codecs {
namespace {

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

bool can_map(const Plane& plane, Mapping mapping, const Method& method) {
  if (mapping == Mapping::steps) return plane.is_wide_float() && method.grid && is_usable(*method.grid, plane.width);
  return mapping == Mapping::values || accepts(Transform::dictionary, plane);
}

void encode_mapped(const Plane& plane, Mapping mapping, const Method& method, StreamWriter& out) {
  if (mapping == Mapping::values) return encode_lorenzo(plane, method, out);
  mapping == Mapping::ranks ? encode_dictionary(plane, method, out)
                            : encode_step(plane, method.grid.value_or(simd::Grid{}), method, out);
}

size_t size_if_mapped(const Plane& plane, Mapping mapping, Transform transform, Method method, StreamWriter& out) {
  method.transform = transform;
  const StreamWriter::Mark start = out.mark();
  encode_mapped(plane, mapping, method, out);
  const StreamWriter::Mark end = out.mark();
  out.drop(start, end);
  return end.total() - start.total();
}

// Mixing takes twenty times as long as the others, so they find out for it which mapping to take, and whether taps along
// the axes do so well that it should work on their residuals.
void encode_fitted(const Plane& plane, Method method, StreamWriter& out) {
  std::erase_if(method.mappings, [&](Mapping mapping) { return !can_map(plane, mapping, method); });
  Mapping best = method.mappings.empty() ? Mapping::values : method.mappings.front();
  if (method.transform == Transform::mixed) {
    method.coder = {CodecId::ans};
    size_t least = size_if_mapped(plane, best, Transform::lorenzo, method, out);
    for (size_t m = 1; m < method.mappings.size(); ++m) {
      const size_t size = size_if_mapped(plane, method.mappings[m], Transform::lorenzo, method, out);
      if (size < least) std::tie(best, least) = std::pair(method.mappings[m], size);
    }
    const size_t fitted = size_if_mapped(plane, best, Transform::fitted, method, out);
    const double saved_bits = 8 * (static_cast<double>(least) - static_cast<double>(fitted)) / static_cast<double>(plane.count);
    if (saved_bits < 1) method.fitting = {.most_taps = 0};
  }
  out.note(static_cast<uint8_t>(best));
  encode_mapped(plane, best, method, out);
}

void decode_fitted(const MutablePlane& plane, Transform transform, StreamReader& in) {
  const auto mapping = static_cast<Mapping>(in.number(static_cast<uint8_t>(Mapping::ranks)));
  if (mapping == Mapping::values) return decode_lorenzo(plane, transform, in);
  require_intact(accepts(mapping == Mapping::steps ? Transform::step : Transform::dictionary, plane),
                 "its transform does not fit its type");
  (mapping == Mapping::steps ? decode_step : decode_dictionary)(plane, transform, in);
}

void decode_constant(const MutablePlane& plane, StreamReader& in) {
  in.read(plane.bytes().first(plane.width));
  for (size_t done = plane.width; done < plane.size(); done *= 2) {
    std::memcpy(plane.data + done, plane.data, std::min(done, plane.size() - done));
  }
}

}  // namespace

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
  const bool lacks_something = (wanted == Transform::wavelet && !method.tolerance) || (wanted == Transform::constant && !is_constant(plane.bytes(), plane.width)) ||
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
