#include "codecs/fitted/whole_numbers.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kSamples = 256;
// For values above the sample's largest, and for predictions that overshoot.
constexpr int kHeadroom = 3;

int mantissa_bits(size_t width) { return width == 4 ? 23 : 52; }

template <typename T>
int count_low_zeros(const Plane& plane) {
  constexpr size_t kRun = 256;
  T any = 0;
  for (size_t start = 0; start < plane.count && any % 2 == 0; start += kRun) {
    for (size_t i = start, end = std::min(plane.count, start + kRun); i < end; ++i)
      any |= load<T>(plane.data + i * sizeof(T));
  }
  return any == 0 ? 0 : std::countr_zero(any);
}

template <typename T>
simd::FixedPoint choose_scale(const Plane& plane) {
  const int mantissa = mantissa_bits(sizeof(T));
  const int infinite = sizeof(T) == 4 ? 0xFF : 0x7FF;
  const int low_zeros = std::min(count_low_zeros<T>(plane), mantissa);
  // The second largest, so that one wild value does not set the scale.
  std::array<int, 2> largest{};
  for (size_t i = 0, step = plane.count / kSamples | 1; i < plane.count; i += step) {
    const int exponent = static_cast<int>(load<T>(plane.data + i * sizeof(T)) >> mantissa) & infinite;
    if (exponent != infinite) largest = {std::max(largest[0], exponent), std::clamp(exponent, largest[1], largest[0])};
  }
  const int places = std::min(mantissa - low_zeros, simd::kFixedPointPlaces - kHeadroom);
  return {std::max(1, (largest[1] > 0 ? largest[1] : largest[0]) - places), low_zeros};
}

// Values of 8 bytes count from `origin`. Returns whether all fit.
template <typename T>
bool narrow(const Plane& plane, uint64_t origin, int low_zeros, int32_t* numbers) {
  using Wide = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  const uint8_t* const values = plane.data;
  uint64_t beyond = 0;
  for (size_t i = 0, count = plane.count; i < count; ++i) {
    const auto value = static_cast<T>(load<std::make_unsigned_t<T>>(values + i * sizeof(T)) - origin);
    const Wide number = static_cast<Wide>(value) >> low_zeros;  // NOLINT(bugprone-signed-char-misuse): a number
    numbers[i] = static_cast<int32_t>(number);
    if constexpr (sizeof(T) == 8) beyond |= static_cast<uint64_t>(number) + (1U << 31);
  }
  return beyond >> 32 == 0;
}

template <typename T>
void widen(const int32_t* numbers, uint64_t origin, int low_zeros, const MutablePlane& plane) {
  using Wide = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  uint8_t* const values = plane.data;
  for (size_t i = 0, count = plane.count; i < count; ++i)
    store(values + i * sizeof(T),
          static_cast<T>((static_cast<Wide>(numbers[i]) << low_zeros) + static_cast<Wide>(origin)));
}

bool integers_to_numbers(const Plane& plane, uint64_t origin, const PaddedIntegers& numbers, StreamWriter& out) {
  return with_unsigned(plane.width, [&]<typename T>(T) {
    const int low_zeros = count_low_zeros<T>(plane);
    const auto narrow_all = plane.kind == Kind::signed_integer ? narrow<std::make_signed_t<T>> : narrow<T>;
    if (!narrow_all(plane, origin, low_zeros, numbers.data())) return false;
    out.note(low_zeros);
    out.note(origin);
    return true;
  });
}

}  // namespace

bool to_whole_numbers(const Plane& plane, const Mask& mask, const PaddedIntegers& numbers, StreamWriter& out) {
  size_t first = 0;
  while (first + 1 < plane.count && !mask.has(first)) ++first;
  const uint64_t origin = plane.width == 8 && !plane.is_wide_float() ? load<uint64_t>(plane.data + 8 * first) : 0;
  Scratch memory(mask.bits() != nullptr ? plane.size() : 0);
  Plane values = plane;
  if (mask.bits() != nullptr) {
    std::ranges::copy(plane.bytes(), memory.data());
    simd::fill_gaps(plane.width, memory.data(), plane.count, mask.bits(), origin);
    values.data = memory.data();
  }
  if (!plane.is_wide_float()) return integers_to_numbers(values, origin, numbers, out);

  const simd::FixedPoint scale = (plane.width == 4 ? choose_scale<uint32_t> : choose_scale<uint64_t>)(values);
  out.note(scale.low_zeros);
  out.note(scale.unit_exponent);
  out.add_raw(plane.size() + simd::kBinSlack, [&](uint8_t* extra) {
    return simd::split_fixed_point(plane.width, values.data, plane.count, scale, numbers.bytes(), extra);
  });
  return true;
}

FromWholeNumbers::FromWholeNumbers(const ValueType& type, StreamReader& in) {
  scale_.low_zeros = static_cast<int>(in.number(type.is_wide_float() ? mantissa_bits(type.width) : 8 * type.width - 1));
  if (!type.is_wide_float()) {
    origin_ = in.number();
    return;
  }
  scale_.unit_exponent = static_cast<int>(in.number(type.width == 4 ? 0xFF : 0x7FF));
  require_intact(scale_.unit_exponent > 0, "its fixed point is out of range");
  extra_ = in.view_raw();
}

void FromWholeNumbers::finish(const PaddedIntegers& numbers, const Mask& mask, const MutablePlane& plane) const {
  if (!plane.is_wide_float()) {
    with_unsigned(plane.width, [&]<typename T>(T) { widen<T>(numbers.data(), origin_, scale_.low_zeros, plane); });
    return;
  }
  convert_little_endian(numbers.data(), numbers.size());
  if (mask.bits() != nullptr) simd::fill_gaps(4, numbers.bytes(), plane.count, mask.bits(), 0);
  require_intact(simd::merge_fixed_point(plane.width, numbers.bytes(), plane.count, scale_, extra_.data(),
                                         extra_.size(), plane.data),
                 "its numbers and their extra bits disagree");
}

}  // namespace hcompress::codecs
