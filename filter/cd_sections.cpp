#include "filter/cd_sections.h"

#include "codecs/base/byte_reader.h"

namespace hcompress::filter {

codecs::Layout unpack_layout(std::span<const unsigned> words) try {
  std::vector<unsigned> stored(words.begin(), words.end());
  convert_little_endian(stored.data(), stored.size());
  codecs::ByteReader in(bytes_of(stored));
  codecs::Layout layout;
  layout.shape.resize(in.varint(kMostAxes));
  for (uint32_t& length : layout.shape) length = static_cast<uint32_t>(in.varint(UINT32_MAX));
  layout.fields.resize(in.varint(in.rest().size()));
  for (codecs::Field& field : layout.fields) field = codecs::unpack_field(in.varint()).value();
  codecs::require_intact(!layout.fields.empty(), "no fields");
  return layout;
} catch (const std::exception&) {
  throw std::invalid_argument("the filter's parameters hold a damaged description of the datatype");
}

codecs::Layout layout_in(std::span<const unsigned> values) {
  if (values.empty() || (values[0] >> 16 & 0xFF) != kVersion || (values[0] >> 8 & kHasLayout) == 0) return {};
  const auto if_set = [flags = values[0] >> 8](unsigned flag, size_t words) { return (flags & flag) != 0 ? words : 0; };
  size_t start = 1 + if_set(kHasPins, 1) + if_set(kHasWeights, 3) + if_set(kHasBandwidth, 1) + if_set(kHasAbsError, 2) +
                 if_set(kHasSignificantBits, 1);
  if (start < values.size()) start += if_set(kHasFills, 1 + 2 * ((values[start] & 0xFF) + (values[start] >> 8)));
  start += if_set(kHasRange, 4);
  return unpack_layout(values.subspan(std::min(start, values.size())));
}

}  // namespace hcompress::filter
