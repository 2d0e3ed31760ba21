// Residuals as a bin, which an entropy coder takes, and extra bits, which are noise.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/bins.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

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

template <typename V>
HWY_INLINE V extra_count(V folded) {
  const hn::DFromV<V> d;
  return hn::HighestSetBitIndex(hn::Or(hn::ShiftRight<2>(folded), hn::Set(d, 1)));
}

template <typename D>
HWY_INLINE void put_bins(D /*d*/, hn::Vec<D> folded, hn::Vec<D> count, uint8_t* bins) {
  const hn::Rebind<uint8_t, D> d8;
  const auto bin = hn::Add(hn::ShiftLeft<2>(count), hn::Shr(folded, count));
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    hn::StoreU(bin, d8, bins);
  } else {
    hn::StoreU(hn::TruncateTo(d8, bin), d8, bins);
  }
}

void find_all(size_t width, const uint8_t* values, size_t count, uint8_t* bins) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    upwards<T>(0, count, [=](auto d, size_t i) HWY_ATTR {
      const auto folded = zigzagged(get(d, values, i));
      put_bins(d, folded, extra_count(folded), bins + i);
    });
  });
}

void find_run_extremes(const uint8_t* bins, size_t count, uint8_t* extremes) {
  for (size_t start = 0; start < count; start += kExtremesRun) {
    uint8_t least = 255;
    uint8_t most = 0;
    upwards<uint8_t, kExtremesRun>(start, std::min(count, start + kExtremesRun), [&](auto d, size_t i) HWY_ATTR {
      least = std::min(least, hn::ReduceMin(d, get(d, bins, i)));
      most = std::max(most, hn::ReduceMax(d, get(d, bins, i)));
    });
    *extremes++ = least;
    *extremes++ = most;
  }
}

template <typename T>
HWY_INLINE uint8_t* push_group(Stacks<T>& stacks, const uint8_t* values, uint8_t* bins, uint8_t* words) {
  const typename Stacks<T>::Tag d;
  const auto last_bit = hn::Set(d, Stacks<T>::kBits - 1);
#pragma GCC unroll 8
  for (size_t lane = 0; lane < Stacks<T>::kGroup; lane += hn::MaxLanes(d)) {
    const auto folded = zigzagged(get(d, values, lane));
    const auto count = extra_count(folded);
    put_bins(d, folded, count, bins + lane);
    const auto bits = low_bits(folded, count);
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
template <size_t kGroups, typename T>
HWY_INLINE const uint8_t* pop_groups(Stacks<T>& stacks, const uint8_t* bins, const uint8_t* words, uint8_t* values) {
  const typename Stacks<T>::Tag d;
  const hn::Rebind<uint8_t, decltype(d)> d8;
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
    const auto bin = hn::LoadU(d8, bins + index_of(v));
    // The mask only matters to damaged bins, whose shifts would otherwise be undefined.
    const auto count = hn::And(hn::ShiftRight<2>(hn::PromoteTo(d, hn::SaturatedSub(bin, hn::Set(d8, 4)))), last_bit);
    leading[v] = hn::Shl(hn::Sub(hn::PromoteTo(d, bin), hn::ShiftLeft<2>(count)), count);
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
    put(d, unzigzagged(hn::Or3(leading[v], carried, hn::Shr(word, height))), values, index_of(v));
    put(d, low_bits(word, height), stacks.tops.data(), lane_of(v));
  }
  return words;
}

template <typename T>
size_t split_values(const uint8_t* values, size_t count, uint8_t* bins, uint8_t* extra) {
  constexpr size_t kGroup = Stacks<T>::kGroup;
  Stacks<T> stacks;
  uint8_t* words = extra;
  size_t i = count - count % kGroup;
  if (i < count) {
    std::array<uint8_t, 32> padded{};
    std::array<uint8_t, kGroup> last_bins{};
    std::memcpy(padded.data(), values + i * sizeof(T), (count - i) * sizeof(T));
    words = push_group(stacks, padded.data(), last_bins.data(), words);
    std::memcpy(bins + i, last_bins.data(), count - i);
  }
  while (i > 0) {
    i -= kGroup;
    words = push_group(stacks, values + i * sizeof(T), bins + i, words);
  }
  const Stacks<T> last = stacks;  // a copy, so that the loop's can stay in registers
  if (words == extra && last.heights == Stacks<T>().heights) return 0;
  std::memcpy(words, last.tops.data(), 32);
  for (size_t lane = 0; lane < kGroup; ++lane) words[32 + lane] = last.heights[lane * sizeof(T)];
  return words - extra + Stacks<T>::kStoredSize;
}

template <typename T>
bool merge_values(const uint8_t* bins, size_t count, const uint8_t* extra, size_t extra_size, uint8_t* values) {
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
  for (; i + kBatch * kGroup <= count && words - extra >= ptrdiff_t{32 * kBatch}; i += kBatch * kGroup) {
    words = pop_groups<kBatch>(stacks, bins + i, words, values + i * sizeof(T));
  }
  for (; i + kGroup <= count && words - extra >= 32; i += kGroup) {
    words = pop_groups<1>(stacks, bins + i, words, values + i * sizeof(T));
  }
  if (words - extra > 32) return false;

  // The last words are copied to where a group may reach beyond them on either side.
  std::array<uint8_t, 96> fenced{};
  const uint8_t* const begin = fenced.data() + 32;
  std::copy(extra, words, fenced.data() + 32);
  words = begin + (words - extra);
  for (; i + kGroup <= count && words >= begin; i += kGroup) {
    words = pop_groups<1>(stacks, bins + i, words, values + i * sizeof(T));
  }
  if (i < count && words >= begin) {
    std::array<uint8_t, kGroup> last_bins{};
    std::array<uint8_t, 32> padded{};
    std::memcpy(last_bins.data(), bins + i, count - i);
    words = pop_groups<1>(stacks, last_bins.data(), words, padded.data());
    std::memcpy(values + i * sizeof(T), padded.data(), (count - i) * sizeof(T));
  }
  return words == begin;
}

size_t split_all(size_t width, const uint8_t* values, size_t count, uint8_t* bins, uint8_t* extra) {
  return with_wide_type(width, [&]<typename T>(T) HWY_ATTR { return split_values<T>(values, count, bins, extra); });
}

bool merge_all(size_t width, const uint8_t* bins, size_t count, const uint8_t* extra, size_t extra_size,
               uint8_t* values) {
  return with_wide_type(
      width, [&]<typename T>(T) HWY_ATTR { return merge_values<T>(bins, count, extra, extra_size, values); });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void find_bins(size_t width, const uint8_t* values, size_t count, uint8_t* bins) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(find_all)(width, values, count, bins);
}

void find_extremes(const uint8_t* bins, size_t count, uint8_t* extremes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(find_run_extremes)(bins, count, extremes);
}

size_t split_bins(size_t width, const uint8_t* values, size_t count, uint8_t* bins, uint8_t* extra) {
  HWY_EXPORT_T(table, split_all);
  return HWY_DYNAMIC_DISPATCH_T(table)(width, values, count, bins, extra);
}

bool merge_bins(size_t width, const uint8_t* bins, size_t count, const uint8_t* extra, size_t extra_size,
                uint8_t* values) {
  HWY_EXPORT_T(table, merge_all);
  return HWY_DYNAMIC_DISPATCH_T(table)(width, bins, count, extra, extra_size, values);
}

}  // namespace hcompress::codecs::simd
#endif
