// What the bytes of a chunk mean: the type of an element and the shape of the array.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace hcompress::codecs {

enum class Kind : uint8_t { bytes = 0, unsigned_integer = 1, signed_integer = 2, floating = 3, text = 4 };

// `count` adjacent values of one type. Numbers are 1, 2, 4 or 8 bytes wide; bytes and text have width 1.
struct Field {
  Kind kind = Kind::bytes;
  uint8_t width = 1;
  bool big_endian = false;
  uint32_t count = 1;

  size_t size() const { return size_t{width} * count; }
  bool is_number() const { return kind != Kind::bytes && kind != Kind::text; }
  bool operator==(const Field&) const = default;
};

// `count` values of any size: those that the transforms cannot take as numbers become bytes.
Field field_of(Kind kind, size_t size, bool big_endian, size_t count);

inline constexpr size_t kMostFields = 65535;

// A field as one number, as chunks and cd_values store it. Reading gives nothing for one that no field has.
uint64_t pack_field(const Field& field);
std::optional<Field> unpack_field(uint64_t packed);

// A layout only guides compression: under a wrong one, any bytes still come back whole.
struct Layout {
  std::vector<Field> fields{Field{}};  // cover an element from its first byte to its last, padding included
  std::vector<uint32_t> shape;         // in elements, slowest axis first; empty where unknown

  size_t element_size() const {
    size_t size = 0;
    for (const Field& field : fields) size += field.size();
    return size;
  }
  bool operator==(const Layout&) const = default;
};

}  // namespace hcompress::codecs
