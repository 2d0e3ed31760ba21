// Differences along one axis, their inverse, and other maps from value to value.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/prediction.cpp"
#include <hwy/foreach_target.h>

#include <array>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

void reorder_values(size_t width, const uint8_t* in, size_t count, uint64_t flip, uint8_t* out) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    upwards<T>(0, count, [=](auto d, size_t i) HWY_ATTR { put(d, reordered(get(d, in, i), flip), out, i); });
  });
}

void difference_values(size_t width, const uint8_t* in, size_t count, size_t lag, uint64_t flip, uint8_t* out) {
  const size_t unpredicted = std::min(lag, count);
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    // Downwards, so that in place no value is overwritten before its last use.
    if (flip == 0) {
      downwards<T>(unpredicted, count,
                   [=](auto d, size_t i) HWY_ATTR { put(d, hn::Sub(get(d, in, i), get(d, in, i - lag)), out, i); });
      return;
    }
    downwards<T>(unpredicted, count, [=](auto d, size_t i) HWY_ATTR {
      put(d, hn::Sub(reordered(get(d, in, i), flip), reordered(get(d, in, i - lag), flip)), out, i);
    });
  });
  reorder_values(width, in, unpredicted, flip, out);
}

template <typename T>
void running_sum(uint8_t* values, size_t count) {
  size_t i = 0;
  T sum = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<T> d;
  constexpr size_t kLanes = 16 / sizeof(T);
  auto carry = hn::Zero(d);
  for (; i + kLanes <= count; i += kLanes) {
    auto v = get(d, values, i);
    v = hn::Add(v, hn::ShiftLeftLanes<1>(d, v));
    if constexpr (kLanes > 2) v = hn::Add(v, hn::ShiftLeftLanes<2>(d, v));
    if constexpr (kLanes > 4) v = hn::Add(v, hn::ShiftLeftLanes<4>(d, v));
    if constexpr (kLanes > 8) v = hn::Add(v, hn::ShiftLeftLanes<8>(d, v));
    put(d, hn::Add(v, carry), values, i);
    carry = hn::Add(carry, hn::Broadcast<kLanes - 1>(v));
  }
  sum = hn::GetLane(carry);
#endif
  for (; i < count; ++i) {
    sum += load<T>(values + i * sizeof(T));
    store(values + i * sizeof(T), sum);
  }
}

// Keeps the sums in registers: a vector load of values just stored one by one would stall.
template <typename T, size_t kLag>
size_t running_sums(uint8_t* values, size_t count) {
  std::array<T, kLag> sums{};
  size_t i = 0;
  for (; i + kLag <= count; i += kLag) {
#pragma GCC unroll 4
    for (size_t k = 0; k < kLag; ++k) {
      sums[k] += load<T>(values + (i + k) * sizeof(T));
      store(values + (i + k) * sizeof(T), sums[k]);
    }
  }
  return std::max(i, kLag);
}

void accumulate_values(size_t width, uint8_t* values, size_t count, size_t lag) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    const auto add = [=](auto d, size_t i)
                         HWY_ATTR { put(d, hn::Add(get(d, values, i), get(d, values, i - lag)), values, i); };
    if (lag == 1) {
      running_sum<T>(values, count);
    } else if (lag == 2) {
      upwards<T, 1>(running_sums<T, 2>(values, count), count, add);
    } else if (lag == 3) {
      upwards<T, 1>(running_sums<T, 3>(values, count), count, add);
    } else if (lag >= hn::Lanes(hn::ScalableTag<T>())) {
      upwards<T>(lag, count, add);
    } else {
      upwards<T, 4>(lag, count, add);
    }
  });
}

void subtract_values(size_t width, const uint8_t* a, const uint8_t* b, size_t count, uint8_t* out) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    upwards<T>(0, count, [=](auto d, size_t i) HWY_ATTR { put(d, hn::Sub(get(d, a, i), get(d, b, i)), out, i); });
  });
}

void swap_value_bytes(size_t width, uint8_t* values, size_t count) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    if constexpr (sizeof(T) > 1) {
      upwards<T>(0, count,
                 [=](auto d, size_t i) HWY_ATTR { put(d, hn::ReverseLaneBytes(get(d, values, i)), values, i); });
    }
  });
}

void shift_blocks_down(size_t width, uint8_t* values, size_t count, uint8_t* shifts) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    for (size_t begin = 0; begin < count; begin += kShiftBlock) {
      const size_t end = std::min(count, begin + kShiftBlock);
      T any = 0;
      for (size_t i = begin; i < end; ++i) any |= load<T>(values + i * sizeof(T));
      const int shift = any == 0 ? 0 : std::countr_zero(any);
      shifts[begin / kShiftBlock] = static_cast<uint8_t>(shift);
      upwards<hwy::MakeSigned<T>>(begin, end, [=](auto d, size_t i) HWY_ATTR {
        put(d, hn::ShiftRightSame(get(d, values, i), shift), values, i);
      });
    }
  });
}

void shift_blocks_up(size_t width, uint8_t* values, size_t count, const uint8_t* shifts) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    for (size_t begin = 0; begin < count; begin += kShiftBlock) {
      const int shift = shifts[begin / kShiftBlock] % static_cast<int>(8 * sizeof(T));
      upwards<T>(begin, std::min(count, begin + kShiftBlock),
                 [=](auto d, size_t i) HWY_ATTR { put(d, hn::ShiftLeftSame(get(d, values, i), shift), values, i); });
    }
  });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void reorder(size_t width, const uint8_t* in, size_t count, uint64_t flip, uint8_t* out) {
  if (flip == 0 && in == out) return;
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(reorder_values)(width, in, count, flip, out);
}

void difference(size_t width, const uint8_t* in, size_t count, size_t lag, uint64_t flip, uint8_t* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(difference_values)(width, in, count, lag, flip, out);
}

void accumulate(size_t width, uint8_t* values, size_t count, size_t lag) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(accumulate_values)(width, values, count, lag);
}

void subtract(size_t width, const uint8_t* a, const uint8_t* b, size_t count, uint8_t* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(subtract_values)(width, a, b, count, out);
}

void swap_bytes(size_t width, uint8_t* values, size_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(swap_value_bytes)(width, values, count);
}

void remove_low_zeros(size_t width, uint8_t* values, size_t count, uint8_t* shifts) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(shift_blocks_down)(width, values, count, shifts);
}

void restore_low_zeros(size_t width, uint8_t* values, size_t count, const uint8_t* shifts) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(shift_blocks_up)(width, values, count, shifts);
}

}  // namespace hcompress::codecs::simd
#endif
