// Bit packing: eight bytes of w bits each become w bytes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/bits.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

using Tag = hn::CappedTag<uint64_t, kBlock / 8>;

constexpr uint64_t kEvenBytes = 0x00FF00FF00FF00FF;
constexpr uint64_t kEvenPairs = 0x0000FFFF0000FFFF;
constexpr uint64_t kLowHalf = 0x00000000FFFFFFFF;

// Closes the gap between each even field and the odd one above it.
template <int kField>
HWY_INLINE hn::Vec<Tag> join(hn::Vec<Tag> v, uint64_t even_fields, int bits) {
  const auto even = hn::Set(Tag(), even_fields);
  return hn::Or(hn::And(v, even), hn::ShiftRightSame(hn::AndNot(even, v), kField - bits));
}

template <int kField>
HWY_INLINE hn::Vec<Tag> part(hn::Vec<Tag> v, uint64_t lowest_bits, int bits) {
  const uint64_t kept = (lowest_bits << bits) - lowest_bits;
  const auto odd = hn::And(hn::ShiftLeftSame(v, kField - bits), hn::Set(Tag(), kept << kField));
  return hn::Or(hn::And(v, hn::Set(Tag(), kept)), odd);
}

uint8_t* pack(const uint8_t* bytes, size_t blocks, uint8_t* widths, uint8_t* packed) {
  const Tag d;
  for (size_t block = 0; block < blocks; ++block, bytes += kBlock) {
    uint64_t any =
        load<uint64_t>(bytes) | load<uint64_t>(bytes + 8) | load<uint64_t>(bytes + 16) | load<uint64_t>(bytes + 24);
    any |= any >> 32;
    any |= any >> 16;
    const int width = std::bit_width(static_cast<unsigned>(any | any >> 8) & 0xFFU);
    widths[block] = static_cast<uint8_t>(width);
    if (width == 0) continue;
    std::array<uint8_t, kBlock> words;
    for (size_t i = 0; i < kBlock / 8; i += hn::Lanes(d)) {
      const auto pairs = join<8>(get(d, bytes, i), kEvenBytes, width);
      put(d, join<32>(join<16>(pairs, kEvenPairs, 2 * width), kLowHalf, 4 * width), words.data(), i);
    }
    for (size_t i = 0; i < kBlock; i += 8, packed += width) store(packed, load<uint64_t>(&words[i]));
  }
  return packed;
}

HWY_INLINE hn::Vec<Tag> words_at(const uint8_t* packed, size_t pitch) {
#if HWY_MAX_BYTES >= 32
  const hn::Half<Tag> half;
  const auto pair = [&](const uint8_t* first) HWY_ATTR {
    return hn::Dup128VecFromValues(half, load<uint64_t>(first), load<uint64_t>(first + pitch));
  };
  return hn::Combine(Tag(), pair(packed + 2 * pitch), pair(packed));
#else
  return hn::Dup128VecFromValues(Tag(), load<uint64_t>(packed),
                                 hn::MaxLanes(Tag()) > 1 ? load<uint64_t>(packed + pitch) : 0);
#endif
}

void unpack(const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* bytes) {
  const Tag d;
  for (size_t block = 0; block < blocks; ++block, bytes += kBlock) {
    const int width = widths[block];
    for (size_t i = 0; i < kBlock / 8; i += hn::Lanes(d), packed += hn::Lanes(d) * width) {
      const auto halves = part<32>(words_at(packed, width), 1, 4 * width);
      put(d, part<8>(part<16>(halves, 0x0000000100000001, 2 * width), 0x0001000100010001, width), bytes, i);
    }
  }
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

uint8_t* pack_bits(const uint8_t* bytes, size_t blocks, uint8_t* widths, uint8_t* packed) {
  HWY_EXPORT_T(table, pack);
  return HWY_DYNAMIC_DISPATCH_T(table)(bytes, blocks, widths, packed);
}

void unpack_bits(const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* bytes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(unpack)(packed, widths, blocks, bytes);
}

}  // namespace hcompress::codecs::simd
#endif
