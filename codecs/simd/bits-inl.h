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

// How to open the gap again.
struct Parting {
  uint64_t even, odd, shift;
};

// By width, for fields of 32, 16 and 8 bits. A vector is filled more quickly from memory than from a register.
inline constexpr auto kPartings = [] {
  std::array<std::array<Parting, 3>, 9> table{};
  for (size_t width = 0; width < table.size(); ++width) {
    uint64_t lowest_bits = 1;
    for (size_t round = 0; round < 3; ++round) {
      const size_t field = 32 >> round;
      const size_t bits = width * field / 8;
      const uint64_t even = (lowest_bits << bits) - lowest_bits;
      table[width][round] = {even, even << field, field - bits};
      lowest_bits |= lowest_bits << field;
    }
  }
  return table;
}();

HWY_INLINE hn::Vec<WordTag> part(hn::Vec<WordTag> v, const Parting& parting) {
  const WordTag d;
  const auto odd = hn::And(hn::Shl(v, hn::Set(d, parting.shift)), hn::Set(d, parting.odd));
  return hn::Or(hn::And(v, hn::Set(d, parting.even)), odd);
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
    const auto& [halves, pairs, singles] = kPartings[width];
    put(d, part(part(part(words_at(packed, width), halves), pairs), singles), bytes, i);
  }
}

}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
