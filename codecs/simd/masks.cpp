// Arrays with gaps, such as land in an ocean model.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/masks.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

// No vector spans two bytes of the mask.
constexpr size_t kMostLanes = 8;

template <typename D>
HWY_INLINE unsigned bits_at(D d, const uint8_t* mask, size_t i) {
  return (mask[i / 8] >> (i % 8)) & ((1U << hn::Lanes(d)) - 1);
}

template <typename D>
HWY_INLINE hn::Mask<D> present_at(D d, const uint8_t* mask, size_t i) {
  const std::array<uint8_t, 8> bits{static_cast<uint8_t>(bits_at(d, mask, i))};
  return hn::LoadMaskBits(d, bits.data());
}

size_t mark_values(size_t width, const uint8_t* values, size_t count, uint64_t fill, uint8_t* mask) {
  return with_type(width, [=]<typename T>(T) HWY_ATTR {
    size_t present = 0;
    for (size_t begin = 0; begin < count; begin += 8) {
      unsigned byte = 0;
      upwards<T, kMostLanes>(0, std::min<size_t>(8, count - begin), [&](auto d, size_t i) HWY_ATTR {
        byte |= hn::BitsFromMask(d, hn::Ne(get(d, values, begin + i), hn::Set(d, static_cast<T>(fill)))) << i;
      });
      mask[begin / 8] = static_cast<uint8_t>(byte);
      present += std::popcount(byte);
    }
    return present;
  });
}

void compact_values(size_t width, const uint8_t* in, size_t count, const uint8_t* mask, uint8_t* out) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    size_t kept = 0;
    upwards<T, kMostLanes>(0, count, [&](auto d, size_t i) HWY_ATTR {
      const unsigned present = bits_at(d, mask, i);
      put(d, squeeze(get(d, in, i), present), out, kept);
      kept += std::popcount(present);
    });
  });
}

void expand_values(size_t width, uint8_t* values, size_t count, const uint8_t* mask, size_t present_count) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    size_t left = present_count;
    downwards<T, kMostLanes>(0, count, [&](auto d, size_t i) HWY_ATTR {
      const auto present = present_at(d, mask, i);
      left -= std::popcount(bits_at(d, mask, i));
      put(d, hn::IfThenElseZero(present, spread(get(d, values, left), bits_at(d, mask, i))), values, i);
    });
  });
}

void fill_values(size_t width, uint8_t* values, size_t count, const uint8_t* mask, uint64_t fill) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    upwards<T, kMostLanes>(0, count, [=](auto d, size_t i) HWY_ATTR {
      put(d, hn::IfThenElse(present_at(d, mask, i), get(d, values, i), hn::Set(d, static_cast<T>(fill))), values, i);
    });
  });
}

void hold_values(size_t width, uint8_t* values, size_t count, const uint8_t* mask, size_t lag) {
  fill_values(width, values, std::min(lag, count), mask, 0);
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    const auto hold = [=](auto d, size_t i) HWY_ATTR {
      put(d, hn::IfThenElse(present_at(d, mask, i), get(d, values, i), get(d, values, i - lag)), values, i);
    };
    const size_t whole_bytes = lag < kMostLanes ? count : std::min(count, hwy::RoundUpTo(lag, kMostLanes));
    upwards<T, 1>(lag, whole_bytes, hold);
    upwards<T, kMostLanes>(whole_bytes, count, hold);
  });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

size_t mark_present(size_t width, const uint8_t* values, size_t count, uint64_t fill, uint8_t* mask) {
  HWY_EXPORT_T(table, mark_values);
  return HWY_DYNAMIC_DISPATCH_T(table)(width, values, count, fill, mask);
}

void compact(size_t width, const uint8_t* in, size_t count, const uint8_t* mask, uint8_t* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(compact_values)(width, in, count, mask, out);
}

void expand(size_t width, uint8_t* values, size_t count, const uint8_t* mask, size_t present) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(expand_values)(width, values, count, mask, present);
}

void hold_gaps(size_t width, uint8_t* values, size_t count, const uint8_t* mask, size_t lag) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(hold_values)(width, values, count, mask, lag);
}

void fill_gaps(size_t width, uint8_t* values, size_t count, const uint8_t* mask, uint64_t fill) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(fill_values)(width, values, count, mask, fill);
}

}  // namespace hcompress::codecs::simd
#endif
