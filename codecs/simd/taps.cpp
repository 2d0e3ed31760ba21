// Linear prediction in integers, with sums of 64 bits.
#include "codecs/simd/with_avx512.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/taps.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

int32_t predicted(const int32_t* at, size_t stride, std::span<const int32_t> weights, int precision) {
  uint64_t sum = uint64_t{1} << precision >> 1;
  for (const int64_t weight : weights) sum += static_cast<uint64_t>(weight * *(at -= stride));
  return static_cast<int32_t>(sum >> precision);
}

template <bool kAdds>
void filter_run(int32_t* values, size_t count, size_t stride, std::span<const int32_t> weights, int precision) {
  for (size_t done = 0; done < count; ++done) {
    int32_t* const at = values + (kAdds ? done : count - 1 - done);
    const auto change = static_cast<uint32_t>(predicted(at, stride, weights, precision));
    *at = static_cast<int32_t>(static_cast<uint32_t>(*at) + (kAdds ? change : 0 - change));
  }
}

template <bool kInwards>
void transpose(int32_t* lines, size_t length, int32_t* lanes) {
  for (size_t i = 0; i < length; ++i) {
    for (size_t line = 0; line < kLinesAtOnce; ++line) {
      kInwards ? lanes[i * kLinesAtOnce + line] = lines[line * length + i]
               : lines[line * length + i] = lanes[i * kLinesAtOnce + line];
    }
  }
}

void sum_taps(const int32_t* values, std::span<const WideTap> taps, uint64_t* sums) {
  for (size_t i = 0; i < kStencilBlock; ++i) {
    sums[i] = 0;
    for (const WideTap& tap : taps) sums[i] += static_cast<uint64_t>(int64_t{tap.weight} * *(values + i - tap.lag));
  }
}

#else

using Tag = hn::CappedTag<int32_t, kStencilBlock>;
using WideTag = hn::RepartitionToWide<Tag>;
constexpr size_t kLanes = hn::MaxLanes(Tag());

// CPUs multiply every other lane into 64 bits.
struct WideSums {
  HWY_INLINE void start(int64_t from) { even = odd = hn::Set(WideTag(), from); }

  HWY_INLINE void add(const int32_t* values, hn::Vec<Tag> weight) {
    const auto v = hn::LoadU(Tag(), values);
    even = hn::Add(even, hn::MulEven(v, weight));
    odd = hn::Add(odd, hn::MulEven(hn::DupOdd(v), weight));
  }

  HWY_INLINE hn::Vec<Tag> shifted(int precision) const {
    const hn::RebindToUnsigned<WideTag> du;
    return hn::OddEven(hn::BitCast(Tag(), hn::ShiftLeftSame(hn::BitCast(du, odd), 32 - precision)),
                       hn::BitCast(Tag(), hn::ShiftRightSame(hn::BitCast(du, even), precision)));
  }

  hn::Vec<WideTag> even;
  hn::Vec<WideTag> odd;
};

// Changes the first `count` values of kVectors vectors.
template <bool kAdds, size_t kVectors>
HWY_INLINE void filter_vectors(int32_t* values, size_t count, size_t stride, std::span<const int32_t> weights,
                               int precision) {
  const Tag d;
  std::array<WideSums, kVectors> sums;
  for (WideSums& sum : sums) sum.start(int64_t{1} << precision >> 1);
  // The nearest tap is last, since the decoder has only just found its values.
  const int32_t* from = values - weights.size() * stride;
  for (size_t tap = weights.size(); tap-- > 0; from += stride) {
    const auto weight = hn::Set(d, weights[tap]);
#pragma GCC unroll 2
    for (size_t v = 0; v < kVectors; ++v) sums[v].add(from + v * kLanes, weight);
  }
#pragma GCC unroll 2
  for (size_t v = 0; v < kVectors; ++v) {
    auto change = sums[v].shifted(precision);
    if constexpr (kVectors == 1) change = hn::IfThenElseZero(hn::FirstN(d, count), change);
    const auto own = hn::LoadU(d, values + v * kLanes);
    hn::StoreU(kAdds ? hn::Add(own, change) : hn::Sub(own, change), d, values + v * kLanes);
  }
}

// Subtracting goes downwards, so that no value is overwritten before its last use.
template <bool kAdds>
void filter_run(int32_t* values, size_t count, size_t stride, std::span<const int32_t> weights, int precision) {
  constexpr size_t kPair = 2 * kLanes;
  static_assert(kPair <= kLinesAtOnce);
  const size_t paired = count - count % kPair;
  const auto filter_rest = [&]() HWY_ATTR {
    for (size_t i = paired; i < count; i += kLanes)
      filter_vectors<kAdds, 1>(values + i, count - i, stride, weights, precision);
  };
  if constexpr (!kAdds) filter_rest();
  for (size_t done = 0; done < paired; done += kPair)
    filter_vectors<kAdds, 2>(values + (kAdds ? done : paired - kPair - done), kPair, stride, weights, precision);
  if constexpr (kAdds) filter_rest();
}

// Between kLinesAtOnce lines that follow each other, and the same with the lines' values interleaved.
template <bool kInwards>
void transpose(int32_t* lines, size_t length, int32_t* lanes) {
  const hn::CappedTag<int32_t, 8> d;
  const hn::Full128<int32_t> quad;
  constexpr size_t kLines = hn::MaxLanes(d);
  size_t i = 0;
  for (; i + 4 <= length; i += 4) {
    for (size_t first = 0; first < kLinesAtOnce; first += kLines) {
      int32_t* const across = lines + first * length + i;
      int32_t* const along = lanes + i * kLinesAtOnce + first;
      std::array<hn::Vec<decltype(d)>, 4> v;
#pragma GCC unroll 4
      for (size_t k = 0; k < 4; ++k) {
#if HWY_MAX_BYTES >= 32
        v[k] = kInwards
                   ? hn::Combine(d, hn::LoadU(quad, across + (k + 4) * length), hn::LoadU(quad, across + k * length))
                   : hn::LoadU(d, along + k * kLinesAtOnce);
#else
        v[k] = hn::LoadU(quad, kInwards ? across + k * length : along + k * kLinesAtOnce);
#endif
      }
#pragma GCC unroll 2
      for (int round = 0; round < 2; ++round) {
        v = {hn::InterleaveLower(d, v[0], v[2]), hn::InterleaveUpper(d, v[0], v[2]), hn::InterleaveLower(d, v[1], v[3]),
             hn::InterleaveUpper(d, v[1], v[3])};
      }
#pragma GCC unroll 4
      for (size_t k = 0; k < 4; ++k) {
        if constexpr (kInwards) {
          hn::StoreU(v[k], d, along + k * kLinesAtOnce);
        } else {
          hn::StoreU(hn::ResizeBitCast(quad, v[k]), quad, across + k * length);
#if HWY_MAX_BYTES >= 32
          hn::StoreU(hn::UpperHalf(quad, v[k]), quad, across + (k + 4) * length);
#endif
        }
      }
    }
  }
  for (; i < length; ++i) {
    for (size_t line = 0; line < kLinesAtOnce; ++line) {
      kInwards ? lanes[i * kLinesAtOnce + line] = lines[line * length + i]
               : lines[line * length + i] = lanes[i * kLinesAtOnce + line];
    }
  }
}

void sum_taps(const int32_t* values, std::span<const WideTap> taps, uint64_t* sums) {
  std::array<WideSums, kStencilBlock / kLanes> all;
  for (WideSums& sum : all) sum.start(0);
  for (const WideTap& tap : taps) {
    const auto weight = hn::Set(Tag(), tap.weight);
#pragma GCC unroll 4
    for (size_t v = 0; v < all.size(); ++v) all[v].add(values + v * kLanes - tap.lag, weight);
  }
  const hn::RebindToUnsigned<WideTag> du;
#pragma GCC unroll 4
  for (size_t v = 0; v < all.size(); ++v)
    hn::StoreInterleaved2(hn::BitCast(du, all[v].even), hn::BitCast(du, all[v].odd), du, sums + v * kLanes);
}

#endif

// One line of `count` values. Each predictor takes over where there are enough values behind it.
template <bool kAdds>
void filter_line(int32_t* values, size_t count, size_t stride, const Stage& stage) {
  const size_t predictors = stage.predictors.size();
  for (size_t done = 0; done < predictors; ++done) {
    const size_t p = kAdds ? done : predictors - 1 - done;
    const size_t begin = stage.predictors[p].size() * stride;
    const size_t end = p + 1 < predictors ? std::min(count, stage.predictors[p + 1].size() * stride) : count;
    if (begin < end) filter_run<kAdds>(values + begin, end - begin, stride, stage.predictors[p], stage.precision);
  }
}

template <bool kAdds>
void filter(int32_t* values, size_t count, const Stage& stage, int32_t* work) {
  if (stage.stride >= kLinesAtOnce) {
    const size_t line = std::min<uint64_t>(uint64_t{stage.stride} * stage.length, count);
    for (size_t start = 0; start < count; start += line)
      filter_line<kAdds>(values + start, std::min(line, count - start), stage.stride, stage);
    return;
  }
  // A value depends on one that is too near for a vector, so the lanes take a line each.
  const size_t line = size_t{stage.stride} * stage.length;
  const size_t batch = kLinesAtOnce * line;
  for (size_t start = 0; start < count; start += batch) {
    const size_t left = std::min(batch, count - start);
    int32_t* const lines = left == batch ? values + start : work + batch;
    if (left < batch) std::fill(std::copy_n(values + start, left, lines), lines + batch, 0);
    transpose<true>(lines, line, work);
    filter_line<kAdds>(work, batch, kLinesAtOnce * stage.stride, stage);
    transpose<false>(lines, line, work);
    if (left < batch) std::copy_n(lines, left, values + start);
  }
}

void filter_either_way(bool adds, int32_t* values, size_t count, const Stage& stage, int32_t* work) {
  (adds ? filter<true> : filter<false>)(values, count, stage, work);
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void apply_stage(bool adds, int32_t* values, size_t count, const Stage& stage, int32_t* work) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(filter_either_way)(adds, values, count, stage, work);
}

void sum_block(const int32_t* values, std::span<const WideTap> taps, uint64_t* sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(sum_taps)(values, taps, sums);
}

}  // namespace hcompress::codecs::simd
#endif
