#include "codecs/simd/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/rounding.cpp"
#include <hwy/foreach_target.h>

#include <limits>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

template <typename T>
void round_as(const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out) {
  using F = hwy::MakeFloat<T>;
  // Adding this rounds a small float to an integer.
  constexpr auto kRounder = static_cast<F>(uint64_t{3} << (hwy::MantissaBits<F>() - 1));
  // Up to here, the three roundings between a grid point and its number of steps add up to less than half a step.
  constexpr auto kMostSteps = static_cast<F>(uint64_t{1} << (hwy::MantissaBits<F>() - 2));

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
    const auto steps = hn::Sub(hn::Add(scaled, hn::Set(df, kRounder)), hn::Set(df, kRounder));
    auto rounded = hn::Mul(steps, hn::Set(df, step));
    // The two are within a factor of two, or one is zero, so their difference is exact.
    auto allowed = hn::And(hn::Lt(hn::Abs(scaled), hn::Set(df, kMostSteps)),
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

void round_floats(size_t width, const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(round_values)(width, values, count, rounding, out);
}

}  // namespace hcompress::codecs::simd
#endif
