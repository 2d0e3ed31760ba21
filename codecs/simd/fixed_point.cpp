// Floats as integers on one scale, and the bits below it.
#include "codecs/simd/with_avx512.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/fixed_point.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/stacks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

template <typename T>
class FixedPointCut {
 public:
  static constexpr size_t kCodeSize = 4;

  explicit FixedPointCut(const FixedPoint& scale)
      : low_zeros_(scale.low_zeros),
        mantissa_bits_(hwy::MantissaBits<hwy::MakeFloat<T>>() - scale.low_zeros),
        magnitude_bits_(8 * sizeof(T) - 1 - scale.low_zeros),
        unit_exponent_(scale.unit_exponent) {}

  template <typename D>
  HWY_INLINE Pieces<D> split(D d, hn::Vec<D> value, uint8_t* codes) const {
    const hn::RebindToSigned<D> di;
    const auto one = hn::Set(d, 1);
    const auto magnitude = hn::ShiftRightSame(hn::And(value, hn::Set(d, ~T{0} >> 1)), low_zeros_);
    const auto place = hn::Sub(hn::ShiftRightSame(magnitude, mantissa_bits_), hn::Set(d, unit_exponent_));
    const auto on_scale = hn::Lt(place, hn::Set(d, kFixedPointPlaces));
    const auto [dropped, raised] = shifts_at(d, hn::IfThenElseZero(on_scale, place));
    const auto leading_one = hn::Set(d, T{1} << mantissa_bits_);
    const auto significand = hn::Or(hn::And(magnitude, hn::Sub(leading_one, one)), leading_one);
    const auto is_zero = hn::RebindMask(d, hn::Eq(hn::BitCast(di, magnitude), hn::Zero(di)));
    const auto code = hn::Add(hn::IfThenElseZero(on_scale, hn::Shl(hn::Shr(significand, dropped), raised)),
                              hn::IfThenZeroElse(is_zero, one));
    const hn::Rebind<uint32_t, D> d32;
    if constexpr (sizeof(T) == 4) {
      put(d32, hn::Xor(code, sign_mask(value)), codes, 0);
    } else {
      put(d32, hn::TruncateTo(d32, hn::Xor(code, sign_mask(value))), codes, 0);
    }
    return {magnitude, hn::IfThenElse(on_scale, dropped, hn::IfThenZeroElse(is_zero, hn::Set(d, magnitude_bits_)))};
  }

  template <typename D>
  HWY_INLINE Pieces<D> read(D d, const uint8_t* codes) const {
    const hn::Rebind<uint32_t, D> d32;
    const hn::RebindToSigned<D> di;
    const auto widened = [d](hn::Vec<decltype(d32)> v) HWY_ATTR {
      if constexpr (sizeof(T) == 4) {
        return hn::BitCast(d, v);
      } else {
        return hn::PromoteTo(d, v);
      }
    };
    const auto stored = get(d32, codes, 0);
    const auto unsigned_code = hn::Xor(stored, sign_mask(stored));
    const auto place = widened(highest_bit(hn::And(hn::Sub(unsigned_code, hn::Set(d32, 1)), hn::Set(d32, INT32_MAX))));
    const auto code = widened(unsigned_code);
    const auto one = hn::Set(d, 1);
    const auto on_scale = hn::RebindMask(d, hn::Gt(hn::BitCast(di, code), hn::Set(di, 1)));
    const auto [dropped, raised] = shifts_at(d, place);
    // The significand's leading one raises the exponent to its own.
    const auto exponent = hn::ShiftLeftSame(hn::Add(place, hn::Set(d, unit_exponent_ - 1)), mantissa_bits_);
    const auto magnitude = hn::Add(exponent, hn::Shl(hn::Shr(hn::Sub(code, one), raised), dropped));
    const auto sign = hn::ShiftLeftSame(widened(hn::ShiftRight<31>(stored)), magnitude_bits_);
    return {hn::Or(sign, hn::IfThenElseZero(on_scale, magnitude)),
            hn::IfThenElse(on_scale, dropped, hn::And(hn::Sub(hn::Zero(d), code), hn::Set(d, magnitude_bits_)))};
  }

  template <typename V>
  HWY_INLINE V finish(V bits) const {
    return hn::ShiftLeftSame(bits, low_zeros_);
  }

 private:
  // How far a significand goes to the right, and to the left, to have its leading one at `place`.
  template <typename D>
  HWY_INLINE std::array<hn::Vec<D>, 2> shifts_at(D d, hn::Vec<D> place) const {
    const auto surplus = hn::Sub(hn::Set(d, mantissa_bits_), place);
    const auto dropped = hn::AndNot(sign_mask(surplus), surplus);
    return {dropped, hn::Sub(dropped, surplus)};
  }

  int low_zeros_;
  int mantissa_bits_;
  int magnitude_bits_;
  int unit_exponent_;
};

size_t split_floats(size_t width, const uint8_t* values, size_t count, const FixedPoint& scale, uint8_t* codes,
                    uint8_t* extra) {
  return with_wide_type(
      width, [&]<typename T>(T) HWY_ATTR { return push_all<T>(FixedPointCut<T>(scale), values, count, codes, extra); });
}

bool merge_floats(size_t width, const uint8_t* codes, size_t count, const FixedPoint& scale, const uint8_t* extra,
                  size_t extra_size, uint8_t* values) {
  return with_wide_type(width, [&]<typename T>(T) HWY_ATTR {
    return pop_all<T>(FixedPointCut<T>(scale), codes, count, extra, extra_size, values);
  });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

size_t split_fixed_point(size_t width, const uint8_t* values, size_t count, const FixedPoint& scale, uint8_t* codes,
                         uint8_t* extra) {
  HWY_EXPORT_T(table, split_floats);
  return HWY_DYNAMIC_DISPATCH_T(table)(width, values, count, scale, codes, extra);
}

bool merge_fixed_point(size_t width, const uint8_t* codes, size_t count, const FixedPoint& scale, const uint8_t* extra,
                       size_t extra_size, uint8_t* values) {
  HWY_EXPORT_T(table, merge_floats);
  return HWY_DYNAMIC_DISPATCH_T(table)(width, codes, count, scale, extra, extra_size, values);
}

}  // namespace hcompress::codecs::simd
#endif
