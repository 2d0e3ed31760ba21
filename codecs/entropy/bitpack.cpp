// The `bitpack` codec: each block keeps only as many bits a byte as its largest byte has.
#include <numeric>

#include "codecs/adapters/adapters.h"
#include "codecs/base/byte_reader.h"
#include "codecs/base/scratch.h"
#include "codecs/simd/kernels.h"

namespace hcompress::codecs {
namespace {

using simd::kBlock;

// What the kernels may touch beyond the packed bits.
constexpr size_t kSlack = 8;
// Fewer widths than this are not worth an ANS table.
constexpr size_t kFewWidths = 96;
constexpr ptrdiff_t kLargeStream = 8192;

// Stored: the size of the widths, the packed blocks, the bytes after the last block, the widths, zeros up to kSlack.
std::optional<size_t> pack(ByteView in, MutableBytes out, int /*level*/) {
  const size_t blocks = in.size() / kBlock;
  Scratch widths(blocks);
  Scratch coded_widths(blocks);
  Scratch packed(in.size() + kSlack);
  uint8_t* const end = simd::pack_bits(in.data(), blocks, widths.data(), packed.data());
  std::optional<size_t> coded_size;
  if (blocks >= kFewWidths)
    coded_size = kAns.compress(widths.bytes(), coded_widths.bytes().first(blocks - 1),
                               end - packed.data() > kLargeStream ? kHurriedAns : 0);
  const ByteView stored_widths = coded_size ? coded_widths.bytes().first(*coded_size) : widths.bytes();

  std::vector<uint8_t> head;
  append_varint(head, stored_widths.size());
  const std::array<uint8_t, kSlack> zeros{};
  size_t size = 0;
  for (const ByteView piece : {ByteView(head), ByteView(packed.data(), end), in.last(in.size() % kBlock), stored_widths,
                               ByteView(zeros).subspan(std::min(kSlack, stored_widths.size()))}) {
    if (!copy_if_fits(piece, out.subspan(size))) return std::nullopt;
    size += piece.size();
  }
  return size;
}

bool unpack(ByteView in, MutableBytes out) {
  const size_t blocks = out.size() / kBlock;
  ByteReader stored(in);
  const size_t widths_size = stored.varint(blocks);
  const size_t trailer = std::max(kSlack, widths_size);
  if (trailer > stored.rest().size()) return false;
  ByteView widths = in.last(trailer).first(widths_size);
  Scratch decoded_widths(blocks);
  if (widths_size < blocks) {
    if (!kAns.decompress(widths, decoded_widths.bytes())) return false;
    widths = decoded_widths.bytes();
  }
  if (blocks > 0 && std::ranges::max(widths) > 8) return false;
  const ByteView packed = stored.take(std::accumulate(widths.begin(), widths.end(), size_t{0}) * (kBlock / 8));
  const ByteView tail = stored.take(out.size() % kBlock);
  if (stored.rest().size() != trailer) return false;
  simd::unpack_bits(packed.data(), widths.data(), blocks, out.data());
  std::ranges::copy(tail, out.last(tail.size()).begin());
  return true;
}

}  // namespace

const Codec kBitpack{pack, unpack, {}};

}  // namespace hcompress::codecs
