#include "codecs/values/plane.h"

#include "codecs/simd/kernels.h"

namespace hcompress::codecs {
namespace {

// Short arrays hold different quantities (x, y, z; real and imaginary), long ones an axis.
constexpr size_t kLongestSplitArray = 16;

template <size_t kSize>
void copy_each(const uint8_t* from, size_t from_pitch, uint8_t* to, size_t to_pitch, size_t size, size_t count) {
  for (size_t i = 0; i < count; ++i) std::memcpy(to + i * to_pitch, from + i * from_pitch, kSize > 0 ? kSize : size);
}

void copy_strided(const uint8_t* from, size_t from_pitch, uint8_t* to, size_t to_pitch, size_t size, size_t count) {
  if (from_pitch == to_pitch) {
    if (from != to) std::copy_n(from, size * count, to);
    return;
  }
  constexpr std::array kBySize{copy_each<0>, copy_each<1>, copy_each<2>, copy_each<3>, copy_each<4>,
                               copy_each<0>, copy_each<0>, copy_each<0>, copy_each<8>};
  kBySize[size < kBySize.size() ? size : 0](from, from_pitch, to, to_pitch, size, count);
}

}  // namespace

std::vector<Part> parts_of(const std::vector<Field>& fields) {
  std::vector<Part> parts;
  size_t offset = 0;
  for (const Field& field : fields) {
    if (!field.is_number()) {
      parts.push_back({{field.kind, field.size()}, false, offset, 1});
    } else if (field.count > kLongestSplitArray) {
      parts.push_back({{field.kind, field.width}, field.big_endian, offset, field.count});
    } else {
      for (size_t i = 0; i < field.count; ++i) {
        parts.push_back({{field.kind, field.width}, field.big_endian, offset + i * field.width, 1});
      }
    }
    offset += field.size();
  }
  return parts;
}

Part whole_of(const std::vector<Field>& fields) {
  const std::vector<Part> parts = parts_of(fields);
  if (parts.size() == 1) return parts.front();
  return {{Kind::bytes, parts.back().offset + parts.back().size()}, false, 0, 1};
}

std::vector<uint32_t> axes_of(const Part& part, std::span<const uint32_t> shape, size_t count) {
  std::vector<uint32_t> axes{1};
  size_t lag = 1;
  const auto add = [&](size_t length) {
    if (length <= 1 || lag >= count) return;
    lag *= length;
    if (lag < count && axes.size() < kMostAxes) axes.push_back(lag);
  };
  add(part.values);
  std::for_each(shape.rbegin(), shape.rend(), add);
  return axes;
}

Plane gather(const Part& part, ByteView elements, size_t element_size, Buffer& memory) {
  const size_t rows = elements.size() / element_size;
  Plane plane{part.type, elements.data(), rows * part.values};
  if (rows == 0 || (part.size() == element_size && !part.big_endian)) return plane;
  memory.resize(plane.size());
  copy_strided(elements.data() + part.offset, element_size, memory.data(), part.size(), part.size(), rows);
  if (part.big_endian) simd::swap_bytes(plane.width, memory.data(), plane.count);
  plane.data = memory.data();
  return plane;
}

void scatter(const Part& part, const MutablePlane& plane, size_t element_size, uint8_t* elements) {
  if (part.big_endian) simd::swap_bytes(plane.width, plane.data, plane.count);
  copy_strided(plane.data, part.size(), elements + part.offset, element_size, part.size(), plane.count / part.values);
}

}  // namespace hcompress::codecs
