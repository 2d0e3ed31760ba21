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

// That part of each of `elements`. It uses `memory` unless they are a plane already.
Plane gather(const Part& part, ByteView elements, size_t element_size, Buffer& memory);
// The inverse; `plane` may be changed. It may lie at `elements` itself if the part is the whole element.
void scatter(const Part& part, const MutablePlane& plane, size_t element_size, uint8_t* elements);

}  // namespace hcompress::codecs
