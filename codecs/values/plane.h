// A plane is what a transform works on: an array of values of one type, taken from the elements of a slab.
#pragma once

#include <vector>

#include "codecs/base/bytes.h"
#include "codecs/values/layout.h"

namespace hcompress::codecs {

struct ValueType {
  Kind kind = Kind::bytes;
  size_t width = 1;  // any size for bytes and text

  bool is_number() const { return kind != Kind::bytes && kind != Kind::text; }
  bool is_wide_float() const { return kind == Kind::floating && width >= 4; }
  // What makes negative floats order as integers do, keeping their `low_zeros` lowest bits as they are.
  uint64_t flip(int low_zeros = 0) const {
    return kind == Kind::floating ? ~uint64_t{0} >> (65 - 8 * width) >> low_zeros << low_zeros : 0;
  }
};

// Numbers are little-endian here, whatever the chunk holds.
template <typename Byte>
struct BasicPlane : ValueType {
  Byte* data = nullptr;
  size_t count = 0;

  size_t size() const { return count * width; }
  std::span<Byte> bytes() const { return {data, size()}; }
};
using Plane = BasicPlane<const uint8_t>;
using MutablePlane = BasicPlane<uint8_t>;

// Calls body(T{}) with the unsigned type of a number's width.
template <typename Body>
auto with_unsigned(size_t width, const Body& body) {
  if (width == 1) return body(uint8_t{});
  if (width == 2) return body(uint16_t{});
  return width == 4 ? body(uint32_t{}) : body(uint64_t{});
}

// A place in the `index`-th of `strata` equal parts of [0, range). It looks random, so as not to keep step with rows.
inline size_t scattered(size_t index, size_t strata, size_t range) {
  const uint64_t mixed = (index + 1) * 0x9E3779B97F4A7C15;
  const uint64_t fraction = ((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9) >> 48;
  const size_t stride = range / strata;
  return index * stride + (fraction * stride >> 16);
}

// The bytes of each element that make one plane.
struct Part {
  ValueType type;
  bool big_endian = false;
  size_t offset = 0;
  size_t values = 1;  // in each element

  size_t size() const { return type.width * values; }
};

// A plane for each number of a compound or a short array; one for a long array, a string or padding.
std::vector<Part> parts_of(const std::vector<Field>& fields);
// The only part of an element that has but one; else the whole element, as bytes.
Part whole_of(const std::vector<Field>& fields);

inline constexpr size_t kMostAxes = 4;
// The distances between neighbours along each axis, in a plane of `count` values of that part.
std::vector<uint32_t> axes_of(const Part& part, std::span<const uint32_t> shape, size_t count);

// That part of each of `elements`. It uses `memory` unless they are a plane already.
Plane gather(const Part& part, ByteView elements, size_t element_size, Buffer& memory);
// The inverse; `plane` may be changed. It may lie at `elements` itself if the part is the whole element.
void scatter(const Part& part, const MutablePlane& plane, size_t element_size, uint8_t* elements);

}  // namespace hcompress::codecs
