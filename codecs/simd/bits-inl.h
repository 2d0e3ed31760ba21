// Eight bytes of w bits each become w bytes.
#if defined(HCOMPRESS_SIMD_BITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HCOMPRESS_SIMD_BITS_INL_H
#undef HCOMPRESS_SIMD_BITS_INL_H
#else
#define HCOMPRESS_SIMD_BITS_INL_H
#endif

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {

using WordTag = hn::CappedTag<uint64_t, kBlock / 8>;

constexpr uint64_t kEvenBytes = 0x00FF00FF00FF00FF;
constexpr uint64_t kEvenPairs = 0x0000FFFF0000FFFF;
constexpr uint64_t kLowHalf = 0x00000000FFFFFFFF;

// Closes the gap between each even field and the odd one above it.
template <int kField>
HWY_INLINE hn::Vec<WordTag> join(hn::Vec<WordTag> v, uint64_t even_fields, int bits) {
  const auto even = hn::Set(WordTag(), even_fields);
  return hn::Or(hn::And(v, even), hn::ShiftRightSame(hn::AndNot(even, v), kField - bits));
}

template <int kField>
HWY_INLINE hn::Vec<WordTag> part(hn::Vec<WordTag> v, uint64_t lowest_bits, int bits) {
  const uint64_t kept = (lowest_bits << bits) - lowest_bits;
  const auto odd = hn::And(hn::ShiftLeftSame(v, kField - bits), hn::Set(WordTag(), kept << kField));
  return hn::Or(hn::And(v, hn::Set(WordTag(), kept)), odd);
}

HWY_INLINE hn::Vec<WordTag> words_at(const uint8_t* packed, size_t pitch) {
#if HWY_MAX_BYTES >= 32
  const hn::Half<WordTag> half;
  const auto pair = [&](const uint8_t* first) HWY_ATTR {
    return hn::Dup128VecFromValues(half, load<uint64_t>(first), load<uint64_t>(first + pitch));
  };
  return hn::Combine(WordTag(), pair(packed + 2 * pitch), pair(packed));
#else
  return hn::Dup128VecFromValues(WordTag(), load<uint64_t>(packed),
                                 hn::MaxLanes(WordTag()) > 1 ? load<uint64_t>(packed + pitch) : 0);
#endif
}

// Keeps `width` bits of each byte of a block. May scribble on 8 bytes after them. `packed` may be `bytes`.
HWY_INLINE void pack_block(const uint8_t* bytes, int width, uint8_t* packed) {
  const WordTag d;
  std::array<uint8_t, kBlock> words;
  for (size_t i = 0; i < kBlock / 8; i += hn::Lanes(d)) {
    const auto pairs = join<8>(get(d, bytes, i), kEvenBytes, width);
    put(d, join<32>(join<16>(pairs, kEvenPairs, 2 * width), kLowHalf, 4 * width), words.data(), i);
  }
  for (size_t i = 0; i < kBlock; i += 8, packed += width) store(packed, load<uint64_t>(&words[i]));
}

// May read 8 bytes beyond the packed ones.
HWY_INLINE void unpack_block(const uint8_t* packed, int width, uint8_t* bytes) {
  const WordTag d;
  for (size_t i = 0; i < kBlock / 8; i += hn::Lanes(d), packed += hn::Lanes(d) * width) {
    const auto halves = part<32>(words_at(packed, width), 1, 4 * width);
    put(d, part<8>(part<16>(halves, 0x0000000100000001, 2 * width), 0x0001000100010001, width), bytes, i);
  }
}

}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
