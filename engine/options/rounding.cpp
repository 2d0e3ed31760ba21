#include "engine/options/rounding.h"

#include <hwy/base.h>

#include <cmath>
#include <limits>

#include "codecs/base/exact_math.h"
#include "codecs/base/scratch.h"
#include "codecs/transforms/transforms.h"

namespace hcompress::engine {
namespace {

using codecs::simd::Rounding;

// A step this short has exact multiples over a wide range, and is less than 1% finer than the bound allows.
constexpr int kStepBits = 8;
// Just under 1 / sqrt(2).
constexpr double kComplexShare = 0.7071;

bool is_rounded(const codecs::ValueType& type) { return type.kind == codecs::Kind::floating && type.width >= 2; }

double cut_to_bits(double value, int bits) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) >> (53 - bits) << (53 - bits));
}

// Two floats of an element may be one complex number, whose error has to be within the bound too.
double share_of_error(const codecs::Layout& layout) {
  size_t floats = 0;
  for (const codecs::Field& field : layout.fields) floats += field.kind == codecs::Kind::floating ? field.count : 0;
  return floats > 1 ? kComplexShare : 1;
}

// Halves are rounded as floats. With a power of two for a step, the results are halves again.
Rounding rounding_for(size_t width, const codecs::Layout& layout, const Accuracy& accuracy) {
  const bool wide = width == 8;
  const int mantissa_bits = wide ? 52 : 23;
  const double least = wide ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  Rounding rounding;
  if (accuracy.abs_error) {
    const double error = std::min(*accuracy.abs_error * share_of_error(layout), wide ? 0x1p900 : 0x1p96);
    if (error < least) return rounding;
    rounding.most_error = cut_to_bits(error, mantissa_bits + 1);
    // Under both bounds, the spacing is the finer of two powers of two, and so one grid for all magnitudes.
    rounding.step = cut_to_bits(2 * error, width == 2 || accuracy.significant_bits ? 1 : kStepBits);
  }
  if (accuracy.significant_bits) {
    const int kept = std::min(*accuracy.significant_bits, mantissa_bits);
    rounding.dropped_bits = mantissa_bits - kept;
    rounding.drop_below = accuracy.abs_error ? std::ldexp(rounding.step, kept) : INFINITY;
  }
  for (const auto* list : {&accuracy.fill_values, &accuracy.dataset_fills}) {
    for (const double fill : *list) {
      rounding.fills.at(rounding.fill_count++) = width == 2 ? hwy::F32FromF16(hwy::F16FromF64(fill)) : fill;
    }
  }
  return rounding;
}

void round_halves(const codecs::Plane& plane, const Rounding& rounding, uint8_t* out) {
  constexpr float kLargestHalf = 65504;
  codecs::Scratch memory(plane.count * sizeof(float));
  auto* const floats = memory.as<float>();
  for (size_t i = 0; i < plane.count; ++i) floats[i] = static_cast<float>(float_at(plane.data + 2 * i, 2));
  codecs::simd::round_floats(sizeof(float), memory.data(), plane.count, rounding, memory.data());
  for (size_t i = 0; i < plane.count; ++i) {
    const bool finite = std::abs(floats[i]) <= kLargestHalf;
    store(out + 2 * i, finite ? hwy::F16FromF32(floats[i]) : load<hwy::float16_t>(plane.data + 2 * i));
  }
}

// A value outside the range stays as it is. One that was rounded out of it goes to the limit, which is nearer.
template <typename Float>
void keep_to_range(const codecs::Plane& plane, std::array<double, 2> range, const Rounding& rounding, uint8_t* out) {
  constexpr double kLargest = std::numeric_limits<Float>::max();
  auto low = static_cast<Float>(std::clamp(range[0], -kLargest, kLargest));
  auto high = static_cast<Float>(std::clamp(range[1], -kLargest, kLargest));
  if (low < range[0]) low = std::nextafter(low, INFINITY);
  if (high > range[1]) high = std::nextafter(high, -INFINITY);
  const std::span fills(rounding.fills.data(), rounding.fill_count);
  for (size_t at = 0; at < plane.count * sizeof(Float); at += sizeof(Float)) {
    const auto exact = load<Float>(plane.data + at);
    const auto result = load<Float>(out + at);
    if (exact < low || exact > high) {
      store(out + at, exact);
    } else if (result < low || result > high) {
      const Float limit = result < low ? low : high;
      store(out + at, std::ranges::any_of(fills, [&](double fill) { return Float(fill) == limit; }) ? exact : limit);
    }
  }
}

void keep_halves_to_range(const codecs::Plane& plane, std::array<double, 2> range, uint8_t* out) {
  const auto is_outside = [&](const uint8_t* half) {
    return float_at(half, 2) < range[0] || float_at(half, 2) > range[1];
  };
  for (size_t at = 0; at < plane.count * 2; at += 2) {
    if (is_outside(plane.data + at) || is_outside(out + at)) std::memcpy(out + at, plane.data + at, 2);
  }
}

}  // namespace

double float_at(const uint8_t* bytes, size_t width) {
  if (width != 2) return width == 4 ? load<float>(bytes) : load<double>(bytes);
  constexpr uint16_t kExponent = 0x7C00;
  return (load<uint16_t>(bytes) & kExponent) == kExponent ? NAN : hwy::F32FromF16(load<hwy::float16_t>(bytes));
}

ByteView rounded(ByteView elements, const codecs::Layout& layout, const Accuracy& accuracy, Buffer& memory) {
  if (!accuracy.is_lossy()) return elements;
  const size_t element_size = layout.element_size();
  const std::vector<codecs::Part> parts = codecs::parts_of(layout.fields);
  if (elements.size() < element_size || std::ranges::none_of(parts, is_rounded, &codecs::Part::type)) return elements;

  const codecs::DefaultFloatEnvironment environment;
  memory.resize(elements.size());
  const size_t overwritten = parts.size() == 1 ? elements.size() - elements.size() % element_size : 0;
  std::ranges::copy(elements.subspan(overwritten), memory.data() + overwritten);
  codecs::Scratch gathered;
  codecs::Scratch results;
  for (const codecs::Part& part : parts) {
    if (!is_rounded(part.type)) continue;
    const codecs::Plane plane = codecs::gather(part, elements, element_size, gathered.buffer());
    const bool is_direct = parts.size() == 1;
    if (!is_direct) results.buffer().resize(plane.count * plane.width);
    const codecs::MutablePlane result{plane, is_direct ? memory.data() : results.data(), plane.count};
    const Rounding rounding = rounding_for(plane.width, layout, accuracy);
    if (plane.width == 2) {
      round_halves(plane, rounding, result.data);
    } else {
      codecs::simd::round_floats(plane.width, plane.data, plane.count, rounding, result.data);
    }
    if (const auto& range = accuracy.valid_range) {
      if (plane.width == 2) keep_halves_to_range(plane, *range, result.data);
      if (plane.width == 4) keep_to_range<float>(plane, *range, rounding, result.data);
      if (plane.width == 8) keep_to_range<double>(plane, *range, rounding, result.data);
    }
    codecs::scatter(part, result, element_size, memory.data());
  }
  return memory;
}

std::optional<codecs::simd::Grid> grid_of(const codecs::Part& part, const codecs::Layout& layout,
                                          const Accuracy& accuracy) {
  if (!accuracy.abs_error || accuracy.significant_bits || !part.type.is_wide_float()) return std::nullopt;
  const codecs::simd::Grid grid{0, rounding_for(part.type.width, layout, accuracy).step};
  return codecs::is_usable(grid, part.type.width) ? std::optional(grid) : std::nullopt;
}

codecs::Tolerance tolerance_of(const codecs::Part& part, const codecs::Layout& layout, const Accuracy& accuracy) {
  const Rounding rounding = rounding_for(part.type.width, layout, accuracy);
  const double largest = part.type.width == 4 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const auto [lowest, highest] = accuracy.valid_range.value_or(std::array{-largest, largest});
  // Cut as the step is, it is short to store.
  codecs::Tolerance tolerance{rounding.step / 2, std::max(lowest, -largest), std::min(highest, largest)};
  for (const double fill : std::span(rounding.fills).first(rounding.fill_count))
    tolerance.fills.push_back(part.type.width == 4 ? static_cast<float>(fill) : fill);
  return tolerance;
}

}  // namespace hcompress::engine
