// The low bits of values, a different number of each, stored as they are.
#if defined(HCOMPRESS_SIMD_STACKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HCOMPRESS_SIMD_STACKS_INL_H
#undef HCOMPRESS_SIMD_STACKS_INL_H
#else
#define HCOMPRESS_SIMD_STACKS_INL_H
#endif

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {

// The extra bits go to kGroup stacks side by side, one for each lane of a 32-byte vector. A stack spills a word to
// the shared output whenever it holds a whole one. Values are pushed last first, and so popped in order.
template <typename T>
struct Stacks {
  static constexpr size_t kGroup = 32 / sizeof(T);
  static constexpr T kBits = 8 * sizeof(T);
  static constexpr size_t kStoredSize = 32 + kGroup;
  using Tag = hn::CappedTag<T, kGroup>;

  std::array<uint8_t, 32> tops{};
  std::array<uint8_t, 32> heights{};
};

template <typename V>
HWY_INLINE V low_bits(V v, V count) {
  return hn::AndNot(hn::Shl(hn::Not(hn::Zero(hn::DFromV<V>())), count), v);
}

// A Cut takes a value apart into a code of kCodeSize bytes and extra bits, whose number the code tells:
// split(d, value, code) stores the code, read(d, code) gives the bits above the extra ones, and finish(bits) the value.
// One with codes of a byte also has split_bare and finish_bare. They take a whole run, if it has no extra bits, as is
// usual in sparse counts.
constexpr size_t kBareRun = 256;

template <typename D>
struct Pieces {
  hn::Vec<D> bits;
  hn::Vec<D> extra_count;
};

template <typename T, typename Cut>
HWY_INLINE uint8_t* push_group(const Cut& cut, Stacks<T>& stacks, const uint8_t* values, uint8_t* codes,
                               uint8_t* words) {
  const typename Stacks<T>::Tag d;
  const auto last_bit = hn::Set(d, Stacks<T>::kBits - 1);
#pragma GCC unroll 8
  for (size_t lane = 0; lane < Stacks<T>::kGroup; lane += hn::MaxLanes(d)) {
    const auto [whole, count] = cut.split(d, get(d, values, lane), codes + lane * Cut::kCodeSize);
    const auto bits = low_bits(whole, count);
    const auto height = get(d, stacks.heights.data(), lane);
    const auto word = hn::Or(get(d, stacks.tops.data(), lane), hn::Shl(bits, height));
    const auto total = hn::Add(height, count);
    const auto spills = hn::TestBit(total, hn::Set(d, Stacks<T>::kBits));
    put(d, squeeze(word, hn::BitsFromMask(d, spills)), words, 0);
    words += hn::CountTrue(d, spills) * sizeof(T);
    const auto rest = hn::Shr(hn::ShiftRight<1>(bits), hn::Sub(last_bit, height));
    put(d, hn::IfThenElse(spills, rest, word), stacks.tops.data(), lane);
    put(d, hn::And(total, last_bit), stacks.heights.data(), lane);
  }
  return words;
}

// Pops kGroups groups. All their masks are made first: a mask's way to a scalar register and back is long.
template <size_t kGroups, typename T, typename Cut>
HWY_INLINE const uint8_t* pop_groups(const Cut& cut, Stacks<T>& stacks, const uint8_t* codes, const uint8_t* words,
                                     uint8_t* values) {
  const typename Stacks<T>::Tag d;
  constexpr size_t kGroup = Stacks<T>::kGroup;
  constexpr size_t kLanes = hn::MaxLanes(d);
  constexpr size_t kVectors = kGroups * kGroup / kLanes;
  // Within a group, words are taken from the last lane to the first.
  const auto lane_of = [](size_t v) { return kGroup - kLanes - v * kLanes % kGroup; };
  const auto index_of = [&](size_t v) { return v * kLanes / kGroup * kGroup + lane_of(v); };
  const auto last_bit = hn::Set(d, Stacks<T>::kBits - 1);

  std::array<hn::Vec<decltype(d)>, kVectors> leading;
  std::array<hn::Vec<decltype(d)>, kVectors> remaining;
  std::array<size_t, kVectors> refill_bits;
#pragma GCC unroll 64
  for (size_t v = 0; v < kVectors; ++v) {
    const auto [known, count] = cut.read(d, codes + index_of(v) * Cut::kCodeSize);
    leading[v] = known;
    remaining[v] = hn::Sub(get(d, stacks.heights.data(), lane_of(v)), count);
    put(d, hn::And(remaining[v], last_bit), stacks.heights.data(), lane_of(v));
    refill_bits[v] = hn::BitsFromMask(d, hn::MaskFromVec(sign_mask(remaining[v])));
  }
#pragma GCC unroll 64
  for (size_t v = 0; v < kVectors; ++v) {
    words -= std::popcount(refill_bits[v]) * sizeof(T);
    const auto refills = hn::MaskFromVec(sign_mask(remaining[v]));
    const auto height = hn::And(remaining[v], last_bit);
    const auto top = get(d, stacks.tops.data(), lane_of(v));
    const auto word = hn::IfThenElse(refills, spread(get(d, words, 0), refill_bits[v]), top);
    const auto carried =
        hn::IfThenElseZero(refills, hn::Shl(top, hn::And(hn::Sub(hn::Zero(d), remaining[v]), last_bit)));
    put(d, cut.finish(hn::Or3(leading[v], carried, hn::Shr(word, height))), values, index_of(v));
    put(d, low_bits(word, height), stacks.tops.data(), lane_of(v));
  }
  return words;
}

template <typename T, typename Cut>
size_t push_all(const Cut cut, const uint8_t* values, size_t count, uint8_t* codes, uint8_t* extra) {
  constexpr size_t kGroup = Stacks<T>::kGroup;
  Stacks<T> stacks;
  uint8_t* words = extra;
  size_t i = count - count % kGroup;
  if (i < count) {
    std::array<uint8_t, 32> padded{};
    std::array<uint8_t, kGroup * Cut::kCodeSize> last_codes{};
    std::memcpy(padded.data(), values + i * sizeof(T), (count - i) * sizeof(T));
    words = push_group(cut, stacks, padded.data(), last_codes.data(), words);
    std::memcpy(codes + i * Cut::kCodeSize, last_codes.data(), (count - i) * Cut::kCodeSize);
  }
  while (i > 0) {
    if constexpr (Cut::kCodeSize == 1) {
      if (i % kBareRun == 0 && cut.template split_bare<T>(values + (i - kBareRun) * sizeof(T), codes + i - kBareRun)) {
        i -= kBareRun;
        continue;
      }
    }
    i -= kGroup;
    words = push_group(cut, stacks, values + i * sizeof(T), codes + i * Cut::kCodeSize, words);
  }
  const Stacks<T> last = stacks;  // a copy, so that the loop's can stay in registers
  if (words == extra && last.heights == Stacks<T>().heights) return 0;
  std::memcpy(words, last.tops.data(), 32);
  for (size_t lane = 0; lane < kGroup; ++lane) words[32 + lane] = last.heights[lane * sizeof(T)];
  return words - extra + Stacks<T>::kStoredSize;
}

template <typename T, typename Cut>
bool pop_all(const Cut cut, const uint8_t* codes, size_t count, const uint8_t* extra, size_t extra_size,
             uint8_t* values) {
  constexpr size_t kGroup = Stacks<T>::kGroup;
  Stacks<T> first;
  size_t word_bytes = 0;
  if (extra_size > 0) {
    if (extra_size < Stacks<T>::kStoredSize) return false;
    word_bytes = extra_size - Stacks<T>::kStoredSize;
    std::memcpy(first.tops.data(), extra + word_bytes, 32);
    for (size_t lane = 0; lane < kGroup; ++lane) {
      first.heights[lane * sizeof(T)] = extra[word_bytes + 32 + lane] % Stacks<T>::kBits;
    }
  }
  Stacks<T> stacks = first;
  const uint8_t* words = extra + word_bytes;
  size_t i = 0;
  constexpr size_t kBatch = 4;
  const auto skip_bare_runs = [&]() HWY_ATTR {
    if constexpr (Cut::kCodeSize == 1) {
      // The last run is left, so that the loop has more to pop.
      while (i % kBareRun == 0 && i + 2 * kBareRun <= count &&
             cut.template finish_bare<T>(codes + i, values + i * sizeof(T)))
        i += kBareRun;
    }
  };
  for (; i + kBatch * kGroup <= count && words - extra >= ptrdiff_t{32 * kBatch}; i += kBatch * kGroup) {
    skip_bare_runs();
    words = pop_groups<kBatch>(cut, stacks, codes + i * Cut::kCodeSize, words, values + i * sizeof(T));
  }
  for (; i + kGroup <= count && words - extra >= 32; i += kGroup) {
    skip_bare_runs();
    words = pop_groups<1>(cut, stacks, codes + i * Cut::kCodeSize, words, values + i * sizeof(T));
  }
  if (words - extra > 32) return false;

  // The last words are copied to where a group may reach beyond them on either side.
  std::array<uint8_t, 96> fenced{};
  const uint8_t* const begin = fenced.data() + 32;
  std::copy(extra, words, fenced.data() + 32);
  words = begin + (words - extra);
  for (; i + kGroup <= count && words >= begin; i += kGroup) {
    skip_bare_runs();
    words = pop_groups<1>(cut, stacks, codes + i * Cut::kCodeSize, words, values + i * sizeof(T));
  }
  if (i < count && words >= begin) {
    std::array<uint8_t, kGroup * Cut::kCodeSize> last_codes{};
    std::array<uint8_t, 32> padded{};
    std::memcpy(last_codes.data(), codes + i * Cut::kCodeSize, (count - i) * Cut::kCodeSize);
    words = pop_groups<1>(cut, stacks, last_codes.data(), words, padded.data());
    std::memcpy(values + i * sizeof(T), padded.data(), (count - i) * sizeof(T));
  }
  return words == begin;
}

}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
