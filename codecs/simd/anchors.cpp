// The analyzer's one pass over all the values.
#include "codecs/simd/with_avx512.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/anchors.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

using Tag = hn::CappedTag<uint32_t, kAnchorGroup>;

template <size_t kWidth>
HWY_INLINE hn::Vec<Tag> words_at(const uint8_t* words, size_t i) {
  const Tag d;
  if constexpr (kWidth == 4) return get(d, words, i);
#if HWY_TARGET == HWY_SCALAR
  return get(d, words, 2 * i);
#else
  return hn::ConcatEven(d, get(d, words, 2 * i + hn::Lanes(d)), get(d, words, 2 * i));
#endif
}

template <size_t kWidth>
void scan(const AnchorSearch search, const uint8_t* words, size_t count, Anchors& result) {
  const Tag d;
  const auto multiplier = hn::Set(d, 0x9E3779B1);
  const auto rare_bits = hn::Set(d, static_cast<uint32_t>(~uint64_t{0} << (32 - search.rarity)));
  const auto sequence_mask = hn::Set(d, search.sequence_mask);
  Anchors found = result;
  auto changes = hn::Zero(d);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto word = words_at<kWidth>(words, i);
    const auto next = words_at<kWidth>(words, i + 1);
    const auto same = hn::VecFromMask(d, hn::Eq(word, next));
    changes = hn::Add(changes, same);
    // The xor keeps zero, the commonest key of all, from being taken.
    const auto is_rare = [&](hn::Vec<Tag> key) HWY_ATTR {
      return hn::Eq(hn::And(hn::Or(hn::Mul(hn::Xor(key, multiplier), multiplier), same), rare_bits), hn::Zero(d));
    };
    const auto masked = hn::And(word, sequence_mask);
    const auto far_step = hn::Sub(hn::And(words_at<kWidth>(words, i + 7), sequence_mask), masked);
    const auto near_step = hn::Sub(hn::And(next, sequence_mask), masked);
    const auto value_hits = is_rare(word);
    const auto sequence_hits = is_rare(hn::Add(far_step, hn::ShiftLeft<9>(near_step)));
    if (hn::AllFalse(d, hn::Or(value_hits, sequence_hits))) [[likely]] {
      continue;
    }
    const auto take = [&](hn::Mask<Tag> hits, uint32_t* list, size_t& size) HWY_ATTR {
      hn::StoreU(squeeze(hn::Iota(d, i), hn::BitsFromMask(d, hits)), d, list + size);
      size = std::min(size + hn::CountTrue(d, hits), search.most);
    };
    take(value_hits, found.of_values, found.values);
    take(sequence_hits, found.of_sequences, found.sequences);
  }
  found.changes = static_cast<uint32_t>(count + hn::ReduceSum(d, changes));
  result = found;
}

void scan_any(const AnchorSearch& search, const uint8_t* values, size_t count, Anchors& found) {
  (search.width == 4 ? scan<4> : scan<8>)(search, values + (search.high_word ? 4 : 0), count, found);
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void find_anchors(const AnchorSearch& search, const uint8_t* values, size_t count, Anchors& found) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(scan_any)(search, values, count, found);
}

}  // namespace hcompress::codecs::simd
#endif
