// Floats that lie on, or next to, an even grid, and rounding them to one.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/steps.cpp"
#include <hwy/foreach_target.h>

#include <limits>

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

template <typename T>
void round_as(const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out) {
  using F = hwy::MakeFloat<T>;
  // Up to here, the three roundings between a grid point and its number of steps add up to less than half a step.
  constexpr auto kMostExactSteps = static_cast<F>(uint64_t{1} << (hwy::MantissaBits<F>() - 2));

  const auto step = static_cast<F>(rounding.step);
  const F per_unit = step > 0 ? 1 / step : std::numeric_limits<F>::quiet_NaN();
  const auto most_error = static_cast<F>(rounding.most_error);
  const auto drop_below = static_cast<F>(rounding.drop_below);
  const int dropped = rounding.dropped_bits;
  const T low_bits = (T{1} << dropped) - 1;
  const size_t fill_count = rounding.fill_count;
  std::array<F, kMostFills> fills{};
  std::ranges::transform(rounding.fills, fills.begin(), [](double fill) { return static_cast<F>(fill); });

  upwards<T>(0, count, [=](auto d, size_t i) HWY_ATTR {
    const hn::RebindToFloat<decltype(d)> df;
    const auto bits = get(d, values, i);
    const auto value = hn::BitCast(df, bits);
    const auto scaled = hn::Mul(value, hn::Set(df, per_unit));
    const auto steps = hn::Sub(hn::Add(scaled, hn::Set(df, kRounder<F>)), hn::Set(df, kRounder<F>));
    auto rounded = hn::Mul(steps, hn::Set(df, step));
    // The two are within a factor of two, or one is zero, so their difference is exact.
    auto allowed = hn::And(hn::Lt(hn::Abs(scaled), hn::Set(df, kMostExactSteps)),
                           hn::Le(hn::Abs(hn::Sub(rounded, value)), hn::Set(df, most_error)));
    if (drop_below > 0) {
      // Ties go to the even side, so that sums stay unbiased.
      const auto odd = hn::And(hn::ShiftRightSame(bits, dropped), hn::Set(d, low_bits & 1));
      const auto raised = hn::Add(hn::Add(bits, hn::Set(d, low_bits >> 1)), odd);
      const auto shortened = hn::BitCast(df, hn::AndNot(hn::Set(d, low_bits), raised));
      const auto drops = hn::Lt(hn::Abs(value), hn::Set(df, drop_below));
      const auto normal = hn::And(hn::Ge(hn::Abs(value), hn::Set(df, std::numeric_limits<F>::min())),
                                  hn::Le(hn::Abs(shortened), hn::Set(df, std::numeric_limits<F>::max())));
      rounded = hn::IfThenElse(drops, shortened, rounded);
      allowed = hn::Or(hn::And(drops, normal), hn::AndNot(drops, allowed));
    }
    for (size_t f = 0; f < fill_count; ++f) {
      const auto fill = hn::Set(df, fills[f]);
      allowed = hn::AndNot(hn::Or(hn::Eq(value, fill), hn::Eq(rounded, fill)), allowed);
    }
    put(d, hn::IfThenElse(hn::RebindMask(d, allowed), hn::BitCast(d, rounded), bits), out, i);
  });
}

void round_values(size_t width, const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out) {
  (width == 4 ? round_as<uint32_t> : round_as<uint64_t>)(values, count, rounding, out);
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

void round_floats(size_t width, const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(round_values)(width, values, count, rounding, out);
}

}  // namespace hcompress::codecs::simd
#endif
