// The transpose of an array of values of 1, 2, 4 or 8 bytes.
#if defined(HCOMPRESS_SIMD_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HCOMPRESS_SIMD_COLUMNS_INL_H
#undef HCOMPRESS_SIMD_COLUMNS_INL_H
#else
#define HCOMPRESS_SIMD_COLUMNS_INL_H
#endif

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {

template <typename T>
HWY_INLINE void split_values(const uint8_t* values, size_t count, bool zigzag, uint8_t* columns, size_t pitch) {
  constexpr size_t kWidth = sizeof(T);
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<uint8_t> d8;
  const hn::ScalableTag<T> d;
  for (; i + hn::Lanes(d8) <= count; i += hn::Lanes(d8)) {
    std::array<hn::Vec<decltype(d8)>, kWidth> rows;
#pragma GCC unroll 8
    for (size_t k = 0; k < kWidth; ++k) {
      const auto v = get(d, values, i + k * hn::Lanes(d));
      rows[k] = hn::BitCast(d8, zigzag ? zigzagged(v) : v);
    }
    // Each round moves one bit of a byte's place in its value to the front of its index.
#pragma GCC unroll 3
    for (int round = 0; round < std::countr_zero(kWidth); ++round) {
      const auto before = rows;
#pragma GCC unroll 4
      for (size_t k = 0; k < kWidth / 2; ++k) {
        rows[k] = hn::ConcatEven(d8, before[2 * k + 1], before[2 * k]);
        rows[kWidth / 2 + k] = hn::ConcatOdd(d8, before[2 * k + 1], before[2 * k]);
      }
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < kWidth; ++k) hn::StoreU(rows[k], d8, columns + k * pitch + i);
  }
#endif
  for (; i < count; ++i) {
    const auto v = get(hn::CappedTag<T, 1>(), values, i);
    const uint64_t value = hn::GetLane(zigzag ? zigzagged(v) : v);
    for (size_t k = 0; k < kWidth; ++k) columns[k * pitch + i] = static_cast<uint8_t>(value >> (8 * k));
  }
}

template <typename T>
HWY_INLINE void merge_values(const uint8_t* const* all_columns, size_t first, size_t count, bool zigzag,
                             uint8_t* values) {
  constexpr size_t kWidth = sizeof(T);
  std::array<const uint8_t*, kWidth> columns{};
  for (size_t k = 0; k < kWidth; ++k) columns[k] = all_columns[k] + first;
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<uint8_t> d8;
  const hn::ScalableTag<T> d;
  for (; i + hn::Lanes(d8) <= count; i += hn::Lanes(d8)) {
    std::array<hn::Vec<decltype(d8)>, kWidth> rows;
#pragma GCC unroll 8
    for (size_t k = 0; k < kWidth; ++k) rows[k] = hn::LoadU(d8, columns[k] + i);
#pragma GCC unroll 3
    for (int round = 0; round < std::countr_zero(kWidth); ++round) {
      const auto before = rows;
#pragma GCC unroll 4
      for (size_t k = 0; k < kWidth / 2; ++k) {
        rows[2 * k] = hn::InterleaveLower(d8, before[k], before[kWidth / 2 + k]);
        rows[2 * k + 1] = hn::InterleaveUpper(d8, before[k], before[kWidth / 2 + k]);
      }
    }
#if HWY_MAX_BYTES > 16
    // The rounds kept to the halves of their vectors, which is quicker. The lower halves have the first values.
    static_assert(HWY_MAX_BYTES == 32);
    const auto halves = rows;
#pragma GCC unroll 4
    for (size_t k = 0; k < kWidth / 2; ++k) {
      rows[k] = hn::ConcatLowerLower(d8, halves[2 * k + 1], halves[2 * k]);
      rows[kWidth / 2 + k] = hn::ConcatUpperUpper(d8, halves[2 * k + 1], halves[2 * k]);
    }
#endif
#pragma GCC unroll 8
    for (size_t k = 0; k < kWidth; ++k) {
      const auto v = hn::BitCast(d, rows[k]);
      put(d, zigzag ? unzigzagged(v) : v, values, i + k * hn::Lanes(d));
    }
  }
#endif
  const hn::CappedTag<T, 1> d1;
  for (; i < count; ++i) {
    uint64_t value = 0;
    for (size_t k = 0; k < kWidth; ++k) value |= uint64_t{columns[k][i]} << (8 * k);
    const auto v = hn::Set(d1, static_cast<T>(value));
    put(d1, zigzag ? unzigzagged(v) : v, values, i);
  }
}

}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
