#include "codecs/transforms/columns.h"

namespace hcompress::codecs {
namespace {

// Shorter columns share a stream with their neighbours, since every stream has its own tables.
constexpr size_t kShortestLoneColumn = 512;
// A wider value is alone in its slab, and so its own only column.
constexpr size_t kMostColumns = size_t{1} << 20;

template <typename Byte>
BasicPlane<Byte> as_bytes(const BasicPlane<Byte>& plane) {
  return {{plane.kind, 1}, plane.data, plane.size()};
}

}  // namespace

bool is_noise(ByteView column) {
  constexpr size_t kRun = 16;
  const size_t runs = std::min<size_t>(64, column.size() / (2 * kRun));
  if (runs < 8) return false;
  std::array<uint16_t, 256> counts{};
  size_t equal_pairs = 0;
  for (size_t run = 0; run < runs; ++run) {
    for (const uint8_t byte : column.subspan(run * (column.size() / runs), kRun)) equal_pairs += counts[byte]++;
  }
  // Of noise, one pair in 256 is equal. 15% more means a gain of about 1%; a short column needs more to pay for a
  // table.
  const size_t pairs = runs * kRun * (runs * kRun - 1) / 2;
  return equal_pairs * 256 * 100 < pairs * (115 + 100'000 / column.size());
}

void encode_columns(const Plane& plane, ColumnStyle style, bool skip_noise, const Coder& coder, StreamWriter& out) {
  if (plane.count == 0) return;
  if (plane.width > kMostColumns) return encode_columns(as_bytes(plane), style, skip_noise, coder, out);
  const bool is_column = plane.width == 1 && !style.zigzag && !style.byte_delta;
  Scratch memory(is_column ? 0 : plane.size());
  if (!is_column) simd::split_columns(plane.width, plane.data, plane.count, style.zigzag, memory.data());
  if (style.byte_delta) simd::difference(1, memory.data(), plane.size(), 1, 0, memory.data());
  const ByteView columns = is_column ? plane.bytes() : memory.bytes();

  const auto skipped = [&](size_t c) { return skip_noise && is_noise(columns.subspan(c * plane.count, plane.count)); };
  const bool share = plane.count < kShortestLoneColumn;
  for (size_t first = 0, end = 0; first < plane.width; first = end) {
    const bool raw = skipped(first);
    for (end = first + 1; share && end < plane.width && skipped(end) == raw;) ++end;
    out.note(end - first - 1);
    out.add(columns.subspan(first * plane.count, (end - first) * plane.count), raw ? Coder{} : coder);
  }
}

void decode_columns(const MutablePlane& plane, ColumnStyle style, StreamReader& in) {
  if (plane.count == 0) return;
  if (plane.width > kMostColumns) return decode_columns(as_bytes(plane), style, in);
  Scratch memory(plane.size());
  Scratch pointers(plane.width * sizeof(uint8_t*));
  auto* const columns = pointers.as<const uint8_t*>();
  for (size_t first = 0; first < plane.width;) {
    const size_t joined = 1 + in.number(plane.width - first - 1);
    const MutableBytes room = memory.bytes().subspan(first * plane.count, joined * plane.count);
    if (style.byte_delta) in.read(room);
    const ByteView stream = style.byte_delta ? room : in.view(room);
    for (size_t c = 0; c < joined; ++c) columns[first++] = stream.data() + c * plane.count;
  }
  if (style.byte_delta) simd::accumulate(1, memory.data(), plane.size(), 1);
  simd::merge_columns(plane.width, columns, plane.count, style.zigzag, plane.data);
}

}  // namespace hcompress::codecs
