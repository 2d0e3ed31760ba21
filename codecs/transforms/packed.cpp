#include "codecs/transforms/packed.h"

namespace hcompress::codecs {
namespace {

// What the kernels may touch beyond the packed bits.
constexpr size_t kPackingSlack = 8;
constexpr size_t kLargeStream = 2500;

size_t packed_size(uint8_t width) { return width / 2 * (simd::kBlock / 8); }

}  // namespace

// The values after the last whole block are padded to one.
void encode_packed(const Plane& residuals, StreamWriter& out) {
  const size_t blocks = residuals.count / simd::kBlock;
  const ByteView rest = residuals.bytes().subspan(blocks * simd::kBlock * residuals.width);
  Scratch widths(blocks + (rest.empty() ? 0 : 1));
  std::array<uint8_t, 8 * simd::kBlock> last{};
  std::ranges::copy(rest, last.begin());
  size_t size = 0;
  out.add_raw(residuals.size() + last.size() + kPackingSlack, [&](uint8_t* packed) {
    uint8_t* end = simd::pack_values(residuals.width, residuals.data, blocks, widths.data(), packed);
    if (!rest.empty()) end = simd::pack_values(residuals.width, last.data(), 1, widths.data() + blocks, end);
    return size = end - packed;
  });
  out.add(widths.bytes(), {CodecId::ans, size > kLargeStream ? kHurriedAns : 0});
}

void decode_packed(const MutablePlane& residuals, StreamReader& in) {
  const ByteView packed = in.view_raw();
  Scratch memory((residuals.count + simd::kBlock - 1) / simd::kBlock);
  const ByteView widths = in.view(memory.bytes());
  size_t size = 0;
  uint8_t widest = 0;
  for (const uint8_t width : widths) {
    size += packed_size(width);
    widest = std::max(widest, width);
  }
  require_intact(size == packed.size() && widest / 2 <= 8 * residuals.width, "its packed values and widths disagree");

  // The last blocks are copied to where the kernel may read beyond them.
  size_t blocks = residuals.count / simd::kBlock;
  size_t fenced = blocks < widths.size() ? packed_size(widths.back()) : 0;
  const size_t block_size = simd::kBlock * residuals.width;
  while (blocks > 0 && fenced < kPackingSlack) fenced += packed_size(widths[--blocks]);
  simd::unpack_values(residuals.width, packed.data(), widths.data(), blocks, residuals.data);
  std::array<uint8_t, 8 * simd::kBlock + 2 * kPackingSlack> copy{};
  std::ranges::copy(packed.last(fenced), copy.begin());
  const size_t whole = residuals.count / simd::kBlock;
  simd::unpack_values(residuals.width, copy.data(), widths.data() + blocks, whole - blocks,
                      residuals.data + blocks * block_size);
  if (whole == widths.size()) return;
  std::array<uint8_t, 8 * simd::kBlock> last;
  simd::unpack_values(residuals.width, copy.data() + fenced - packed_size(widths.back()), &widths.back(), 1,
                      last.data());
  std::copy_n(last.begin(), residuals.size() - whole * block_size, residuals.data + whole * block_size);
}

}  // namespace hcompress::codecs
