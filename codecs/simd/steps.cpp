// Floats that lie on, or next to, an even grid.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/steps.cpp"
#include <hwy/foreach_target.h>

#include <array>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

// Adding 1.5 * 2^mantissa_bits to a small float rounds it to an integer and leaves that in the low bits. Unlike a
// conversion, this is quick for doubles too, and the same everywhere.
template <typename F>
constexpr F kRounder = static_cast<F>(uint64_t{3} << (hwy::MantissaBits<F>() - 1));
template <typename F>
constexpr F kMostSteps = static_cast<F>(uint64_t{1} << (hwy::MantissaBits<F>() - 1));

template <typename F>
struct TypedGrid {
  F offset;
  F factor;
  bool divides;

  explicit TypedGrid(const Grid& grid)
      : offset(static_cast<F>(grid.offset)), factor(static_cast<F>(grid.factor)), divides(grid.divides) {}

  template <typename D>
  HWY_INLINE hn::Vec<D> bits_at(D d, hn::Vec<D> steps) const {
    const hn::RebindToFloat<D> df;
    const auto rounder = hn::Set(df, kRounder<F>);
    const auto k = hn::Sub(hn::BitCast(df, hn::Add(steps, hn::BitCast(d, rounder))), rounder);
    const auto scaled = divides ? hn::Div(k, hn::Set(df, factor)) : hn::Mul(k, hn::Set(df, factor));
    return hn::BitCast(d, hn::Add(scaled, hn::Set(df, offset)));
  }
};

template <typename T>
constexpr T kFlip = static_cast<T>(~T{0}) >> 1;

void split_values(size_t width, const uint8_t* values, size_t count, const Grid& untyped, uint8_t* steps,
                  uint8_t* corrections) {
  with_wide_type(width, [=]<typename T>(T) HWY_ATTR {
    using F = hwy::MakeFloat<T>;
    const TypedGrid<F> grid(untyped);
    const F per_unit = grid.divides ? grid.factor : 1 / grid.factor;
    upwards<T>(0, count, [=](auto d, size_t i) HWY_ATTR {
      const hn::RebindToFloat<decltype(d)> df;
      const auto bits = get(d, values, i);
      const auto scaled = hn::Mul(hn::Sub(hn::BitCast(df, bits), hn::Set(df, grid.offset)), hn::Set(df, per_unit));
      // NaN, infinities and whatever is out of reach take step 0, and the correction carries them.
      const auto in_reach = hn::IfThenElseZero(hn::Lt(hn::Abs(scaled), hn::Set(df, kMostSteps<F>)), scaled);
      const auto rounder = hn::Set(df, kRounder<F>);
      const auto k = hn::Sub(hn::BitCast(d, hn::Add(in_reach, rounder)), hn::BitCast(d, rounder));
      put(d, k, steps, i);
      put(d, hn::Sub(reordered(bits, kFlip<T>), reordered(grid.bits_at(d, k), kFlip<T>)), corrections, i);
    });
  });
}

void merge_values(size_t width, uint8_t* values, size_t count, const Grid& untyped, const uint8_t* corrections) {
  with_wide_type(width, [=]<typename T>(T) HWY_ATTR {
    const TypedGrid<hwy::MakeFloat<T>> grid(untyped);
    upwards<T>(0, count, [=](auto d, size_t i) HWY_ATTR {
      auto bits = grid.bits_at(d, get(d, values, i));
      if (corrections != nullptr)
        bits = reordered(hn::Add(reordered(bits, kFlip<T>), get(d, corrections, i)), kFlip<T>);
      put(d, bits, values, i);
    });
  });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void split_steps(size_t width, const uint8_t* values, size_t count, const Grid& grid, uint8_t* steps,
                 uint8_t* corrections) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(split_values)(width, values, count, grid, steps, corrections);
}

void merge_steps(size_t width, uint8_t* values, size_t count, const Grid& grid, const uint8_t* corrections) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(merge_values)(width, values, count, grid, corrections);
}

}  // namespace hcompress::codecs::simd
#endif
