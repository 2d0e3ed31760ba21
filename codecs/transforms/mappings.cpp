#include "codecs/transforms/transforms.h"

#include "codecs/streams/axes.h"

namespace hcompress::codecs {
namespace {

// With fewer values, a layer's own tables and weights cost more than its own mapping gains.
constexpr size_t kSmallestLayer = 8192;
// Taps along the axes amplify noise, which the stencil does not. They must save so many bits a value to go before it.
constexpr double kLeastSavedBits = 1;

// The images of a stack.
size_t layer_size(const Plane& plane, const Method& method) {
  const Lags axes = usable_axes(method.axes, plane.count);
  return axes.size() > 2 && axes[2] >= kSmallestLayer ? axes[2] : 0;
}

bool can_map(const Plane& plane, Mapping mapping, const Method& method) {
  if (mapping == Mapping::steps) return plane.is_wide_float() && method.grid && is_usable(*method.grid, plane.width);
  if (mapping == Mapping::layers && layer_size(plane, method) == 0) return false;
  return mapping == Mapping::values || accepts(Transform::dictionary, plane);
}

void encode_mapped(const Plane& plane, Mapping mapping, const Method& method, StreamWriter& out) {
  if (mapping == Mapping::values) return encode_lorenzo(plane, method, out);
  if (mapping == Mapping::ranks) return encode_dictionary(plane, method, out);
  if (mapping == Mapping::steps) return encode_step(plane, method.grid.value_or(simd::Grid{}), method, out);

  const size_t size = layer_size(plane, method);
  out.note(size);
  Method own = method;
  std::erase_if(own.lags, [size](uint32_t lag) { return lag >= size; });
  own.mappings = {Mapping::ranks, Mapping::values};
  for (size_t first = 0; first < plane.count; first += size) {
    const Plane layer{plane, plane.data + first * plane.width, std::min(size, plane.count - first)};
    is_fitted(own.transform) ? encode_fitted(layer, own, out) : encode_dictionary(layer, own, out);
  }
}

size_t size_if_mapped(const Plane& plane, Mapping mapping, Transform transform, Method method, StreamWriter& out) {
  method.transform = transform;
  const StreamWriter::Mark start = out.mark();
  encode_mapped(plane, mapping, method, out);
  const StreamWriter::Mark end = out.mark();
  out.drop(start, end);
  return end.total() - start.total();
}

// Mixing takes twenty times as long as the other predictors, so they find out for it which mapping to take, and whether
// taps along the axes do so well that it should work on their residuals.
Mapping prepare_mixing(const Plane& plane, Method& method, StreamWriter& out) {
  method.coder = {CodecId::ans};
  Mapping best = Mapping::values;
  size_t least = SIZE_MAX;
  for (const Mapping mapping : method.mappings) {
    const size_t size = size_if_mapped(plane, mapping, Transform::lorenzo, method, out);
    if (size < least) std::tie(best, least) = std::pair(mapping, size);
  }
  const double most = static_cast<double>(least) - kLeastSavedBits * static_cast<double>(plane.count) / 8;
  if (best != Mapping::layers &&
      (most <= 0 || static_cast<double>(size_if_mapped(plane, best, Transform::fitted, method, out)) > most)) {
    method.fitting.most_taps = 0;
  }
  return best;
}

void decode_mapped(const MutablePlane& plane, Transform transform, Mapping last, StreamReader& in) {
  const auto mapping = static_cast<Mapping>(in.number(static_cast<uint8_t>(last)));
  if (mapping == Mapping::values) return decode_lorenzo(plane, transform, in);
  require_intact(accepts(mapping == Mapping::steps ? Transform::step : Transform::dictionary, plane),
                 "its transform does not fit its type");
  if (mapping == Mapping::steps) return decode_step(plane, transform, in);
  if (mapping == Mapping::ranks) return decode_dictionary(plane, transform, in);
  const size_t size = in.number(plane.count);
  require_intact(size >= kSmallestLayer, "its layers are too small");
  for (size_t first = 0; first < plane.count; first += size) {
    decode_mapped({plane, plane.data + first * plane.width, std::min(size, plane.count - first)}, transform,
                  Mapping::ranks, in);
  }
}

}  // namespace

void encode_fitted(const Plane& plane, Method method, StreamWriter& out) {
  std::erase_if(method.mappings, [&](Mapping mapping) { return !can_map(plane, mapping, method); });
  if (method.mappings.empty()) method.mappings = {Mapping::values};
  const Mapping mapping =
      method.transform == Transform::mixed ? prepare_mixing(plane, method, out) : method.mappings.front();
  out.note(static_cast<uint8_t>(mapping));
  encode_mapped(plane, mapping, method, out);
}

void decode_fitted(const MutablePlane& plane, Transform transform, StreamReader& in) {
  decode_mapped(plane, transform, Mapping::layers, in);
}

}  // namespace hcompress::codecs
