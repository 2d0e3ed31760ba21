// Residuals as a bin, which an entropy coder takes, and extra bits, which are noise.
#include "codecs/simd/with_avx512.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/bins.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/stacks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

template <typename V>
HWY_INLINE V extra_count(V folded) {
  return highest_bit(hn::ShiftRight<2>(folded));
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

struct Bins {
  static constexpr size_t kCodeSize = 1;

  template <typename D>
  HWY_INLINE Pieces<D> split(D d, hn::Vec<D> value, uint8_t* bins) const {
    const auto folded = zigzagged(value);
    const auto count = extra_count(folded);
    put_bins(d, folded, count, bins);
    return {folded, count};
  }

  template <typename D>
  HWY_INLINE Pieces<D> read(D d, const uint8_t* bins) const {
    const hn::Rebind<uint8_t, D> d8;
    const auto bin = hn::LoadU(d8, bins);
    // The mask only matters to damaged bins, whose shifts would otherwise be undefined.
    const auto count = hn::And(hn::ShiftRight<2>(hn::PromoteTo(d, hn::SaturatedSub(bin, hn::Set(d8, 4)))),
                               hn::Set(d, 8 * sizeof(hn::TFromD<D>) - 1));
    return {hn::Shl(hn::Sub(hn::PromoteTo(d, bin), hn::ShiftLeft<2>(count)), count), count};
  }

  template <typename V>
  HWY_INLINE V finish(V folded) const {
    return unzigzagged(folded);
  }

  // The bins below this have no extra bits.
  static constexpr uint8_t kBareBins = 8;

  template <typename T>
  HWY_INLINE bool split_bare(const uint8_t* values, uint8_t* bins) const {
    const hn::ScalableTag<T> d;
    for (size_t i = 0; i < kBareRun; i += hn::Lanes(d)) {
      const auto folded = zigzagged(get(d, values, i));
      if (!hn::AllTrue(d, hn::Lt(folded, hn::Set(d, kBareBins)))) return false;
      put_bins(d, folded, hn::Zero(d), bins + i);
    }
    return true;
  }

  template <typename T>
  HWY_INLINE bool finish_bare(const uint8_t* bins, uint8_t* values) const {
    const hn::ScalableTag<uint8_t> d8;
    for (size_t i = 0; i < kBareRun; i += hn::Lanes(d8)) {
      if (!hn::AllTrue(d8, hn::Lt(hn::LoadU(d8, bins + i), hn::Set(d8, kBareBins)))) return false;
    }
    const hn::ScalableTag<T> d;
    for (size_t i = 0; i < kBareRun; i += hn::Lanes(d))
      put(d, finish(hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), bins + i))), values, i);
    return true;
  }
};

size_t split_all(size_t width, const uint8_t* values, size_t count, uint8_t* bins, uint8_t* extra) {
  return with_wide_type(width, [&]<typename T>(T) HWY_ATTR { return push_all<T>(Bins(), values, count, bins, extra); });
}

bool merge_all(size_t width, const uint8_t* bins, size_t count, const uint8_t* extra, size_t extra_size,
               uint8_t* values) {
  return with_wide_type(
      width, [&]<typename T>(T) HWY_ATTR { return pop_all<T>(Bins(), bins, count, extra, extra_size, values); });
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
