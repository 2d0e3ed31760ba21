// Differences along one axis, their inverse, and other maps from value to value.
#include "codecs/simd/with_avx512.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/prediction.cpp"
#include <hwy/foreach_target.h>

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

// Sums the values that it is given, a vector at a time.
template <typename T, size_t kMostLanes = 64>
class RunningSum {
 public:
  HWY_INLINE RunningSum() : carry_(hn::Zero(Tag())) {}

  template <typename V>
  HWY_INLINE V operator()(V v) {
    const hn::DFromV<V> d;
    constexpr size_t kLanes = hn::MaxLanes(d);
    if constexpr (kLanes == 1) {
      carry_ = hn::Add(carry_, hn::Set(Tag(), hn::GetLane(v)));
      return hn::Set(d, hn::GetLane(carry_));
    } else {
#if HWY_TARGET != HWY_SCALAR
      constexpr size_t kPerBlock = 16 / sizeof(T);
      v = hn::Add(v, hn::ShiftLeftLanes<1>(d, v));
      if constexpr (kPerBlock > 2) v = hn::Add(v, hn::ShiftLeftLanes<2>(d, v));
      if constexpr (kPerBlock > 4) v = hn::Add(v, hn::ShiftLeftLanes<4>(d, v));
      if constexpr (kPerBlock > 8) v = hn::Add(v, hn::ShiftLeftLanes<8>(d, v));
      auto total = hn::Broadcast<kPerBlock - 1>(v);
      if constexpr (kLanes == 4 * kPerBlock) {
        const auto before = hn::SlideUpBlocks<1>(d, total);
        const auto pairs = hn::Add(total, before);
        const auto earlier = hn::SlideUpBlocks<2>(d, pairs);
        v = hn::Add(v, hn::Add(before, earlier));
        total = hn::BroadcastBlock<3>(hn::Add(pairs, earlier));
      } else if constexpr (kLanes == 2 * kPerBlock) {
        const auto swapped = hn::SwapAdjacentBlocks(total);
        v = hn::Add(v, hn::ConcatUpperLower(d, swapped, hn::Zero(d)));
        total = hn::Add(total, swapped);
      }
      v = hn::Add(v, carry_);
      carry_ = hn::Add(carry_, total);
#endif
      return v;
    }
  }

 private:
  using Tag = hn::CappedTag<T, kMostLanes>;
  static_assert(HWY_MAX_BYTES <= 64);
  hn::Vec<Tag> carry_;
};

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

template <typename T>
void accumulate_neighbours(uint8_t* values, size_t count, uint64_t flip, bool twice) {
  RunningSum<T> first;
  RunningSum<T> second;
  upwards<T>(0, count, [&, values, flip, twice](auto d, size_t i) HWY_ATTR {
    const auto v = get(d, values, i);
    put(d, reordered(second(twice ? first(v) : v), flip), values, i);
  });
}

template <typename T, size_t kMostLanes>
void accumulate_rows(uint8_t* values, size_t count, size_t lag, uint64_t flip, bool after_first) {
  RunningSum<T, kMostLanes> first;
  const auto own = [&, values, after_first](auto d, size_t i)
                       HWY_ATTR { return after_first ? first(get(d, values, i)) : get(d, values, i); };
  upwards<T, kMostLanes>(0, std::min(lag, count),
                         [=](auto d, size_t i) HWY_ATTR { put(d, reordered(own(d, i), flip), values, i); });
  upwards<T, kMostLanes>(lag, count, [=](auto d, size_t i) HWY_ATTR {
    put(d, reordered(hn::Add(own(d, i), reordered(get(d, values, i - lag), flip)), flip), values, i);
  });
}

void accumulate_values(size_t width, uint8_t* values, size_t count, size_t lag, uint64_t flip, bool after_first) {
  with_type(width, [=]<typename T>(T) HWY_ATTR {
    if (lag == 1) return accumulate_neighbours<T>(values, count, flip, after_first);
    // A vector must not reach values that it has yet to store.
    if (lag >= hn::Lanes(hn::ScalableTag<T>())) return accumulate_rows<T, 64>(values, count, lag, flip, after_first);
    if constexpr (HWY_MAX_BYTES > 32) {
      if (lag >= 32 / sizeof(T)) return accumulate_rows<T, 32 / sizeof(T)>(values, count, lag, flip, after_first);
    }
    if (after_first) accumulate_neighbours<T>(values, count, 0, false);
    const auto add = [=](auto d, size_t i)
                         HWY_ATTR { put(d, hn::Add(get(d, values, i), get(d, values, i - lag)), values, i); };
    if (lag < 4) {
      upwards<T, 1>(lag == 2 ? running_sums<T, 2>(values, count) : running_sums<T, 3>(values, count), count, add);
    } else {
      upwards<T, 4>(lag, count, add);
    }
    if (flip != 0) reorder_values(width, values, count, flip, values);
  });
}

void look_up_values(size_t width, const uint8_t* table, uint32_t last, const uint32_t* ids, size_t count,
                    uint8_t* out) {
  // One by one: the gather instruction is microcoded on many CPUs.
  with_type(width, [=]<typename T>(T) HWY_ATTR {
#pragma GCC unroll 8
    for (size_t i = 0; i < count; ++i)
      store(out + i * sizeof(T), load<T>(table + size_t{std::min(ids[i], last)} * sizeof(T)));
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

void weigh(const uint32_t* values, std::span<const Tap> taps, uint32_t* sums) {
  const hn::CappedTag<uint32_t, kStencilBlock / 2> d;
  for (size_t i = 0; i < kStencilBlock; i += 2 * hn::Lanes(d)) {
    auto first = hn::Zero(d);
    auto second = hn::Zero(d);
    for (const Tap& tap : taps) {
      const uint32_t* const from = values + i - tap.lag;
      first = hn::MulAdd(hn::LoadU(d, from), hn::Set(d, tap.weight), first);
      second = hn::MulAdd(hn::LoadU(d, from + hn::Lanes(d)), hn::Set(d, tap.weight), second);
    }
    hn::StoreU(first, d, sums + i);
    hn::StoreU(second, d, sums + i + hn::Lanes(d));
  }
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

void accumulate(size_t width, uint8_t* values, size_t count, size_t lag, uint64_t flip, bool after_first) {
  lag = std::min(lag, count + 1);  // a forged one would make a 32-bit index wrap around
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(accumulate_values)(width, values, count, lag, flip, after_first);
}

void look_up(size_t width, const uint8_t* table, uint32_t last, const uint32_t* ids, size_t count, uint8_t* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(look_up_values)(width, table, last, ids, count, out);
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

void weigh_block(const uint32_t* values, std::span<const Tap> taps, uint32_t* sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(weigh)(values, taps, sums);
}

}  // namespace hcompress::codecs::simd
#endif
