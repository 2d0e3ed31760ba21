#include "codecs/transforms/transforms.h"

#include "codecs/transforms/columns.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kSequences = 1 << 16;
constexpr ValueType kSequenceType{Kind::unsigned_integer, 2};

size_t high_bytes_at(const ValueType& type, size_t i) { return (i + 1) * type.width - 2; }

}  // namespace

void encode_primacy(const Plane& plane, const Coder& coder, StreamWriter& out) {
  Scratch table_memory(kSequences * sizeof(uint32_t));
  auto* const table = table_memory.as<uint32_t>();  // first counts, then IDs
  std::fill_n(table, kSequences, 0);
  std::vector<uint16_t> index;
  for (size_t i = 0; i < plane.count; ++i) {
    const auto sequence = load<uint16_t>(plane.data + high_bytes_at(plane, i));
    if (table[sequence]++ == 0) index.push_back(sequence);
  }
  std::ranges::sort(index,
                    [table](uint16_t a, uint16_t b) { return table[a] != table[b] ? table[a] > table[b] : a < b; });
  for (size_t id = 0; id < index.size(); ++id) table[index[id]] = static_cast<uint32_t>(id);

  Scratch mapped(plane.size());
  uint8_t* const values = mapped.data();
  std::ranges::copy(plane.bytes(), values);
  for (size_t i = 0; i < plane.count; ++i) {
    uint8_t* const high = values + high_bytes_at(plane, i);
    store(high, static_cast<uint16_t>(table[load<uint16_t>(high)]));
  }
  out.note(index.size());
  encode_columns({kSequenceType, reinterpret_cast<const uint8_t*>(index.data()), index.size()}, {}, true, coder, out);
  encode_columns({plane, values, plane.count}, {}, true, coder, out);
}

void decode_primacy(const MutablePlane& plane, StreamReader& in) {
  std::vector<uint16_t> index(in.number(std::min(kSequences, plane.count)));
  decode_columns({kSequenceType, reinterpret_cast<uint8_t*>(index.data()), index.size()}, {}, in);
  convert_little_endian(index.data(), index.size());
  decode_columns(plane, {}, in);
  const MutablePlane values = plane;  // a copy that the stores cannot alias
  const std::span<const uint16_t> sequences = index;
  for (size_t i = 0; i < values.count; ++i) {
    uint8_t* const high = values.data + high_bytes_at(values, i);
    require_intact(load<uint16_t>(high) < sequences.size(), "a PRIMACY ID is not in its index");
    store(high, sequences[load<uint16_t>(high)]);
  }
}

}  // namespace hcompress::codecs
