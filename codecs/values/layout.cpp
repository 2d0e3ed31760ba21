#include "codecs/values/layout.h"

#include <bit>

namespace hcompress::codecs {

Field field_of(Kind kind, size_t size, bool big_endian, size_t count) {
  if (Field{kind}.is_number() && size <= 8 && std::has_single_bit(size)) {
    return {kind, static_cast<uint8_t>(size), big_endian && size > 1, static_cast<uint32_t>(count)};
  }
  return {kind == Kind::text ? Kind::text : Kind::bytes, 1, false, static_cast<uint32_t>(size * count)};
}

uint64_t pack_field(const Field& field) {
  return static_cast<uint64_t>(field.kind) | static_cast<uint64_t>(std::countr_zero(field.width)) << 3 |
         (field.big_endian ? 1U << 5 : 0U) | (uint64_t{field.count} - 1) << 6;
}

std::optional<Field> unpack_field(uint64_t packed) {
  const Field field{static_cast<Kind>(packed & 7), static_cast<uint8_t>(1U << (packed >> 3 & 3)),
                    (packed >> 5 & 1) != 0, static_cast<uint32_t>((packed >> 6) + 1)};
  const bool plain_bytes = field.width == 1 && !field.big_endian;
  if (field.kind > Kind::text || packed >> 6 >= UINT32_MAX || (!field.is_number() && !plain_bytes)) return std::nullopt;
  return field;
}

}  // namespace hcompress::codecs
