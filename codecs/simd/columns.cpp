// Byte columns: the transpose of an array of values.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/columns.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

// Rows at a time for widths that are not a power of two; a strip of them stays in the first-level cache.
constexpr size_t kStripRows = 256;

template <typename T>
void split_values(const uint8_t* values, size_t count, bool zigzag, uint8_t* columns, size_t pitch) {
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
void merge_values(const uint8_t* const* all_columns, size_t first, size_t count, bool zigzag, uint8_t* values) {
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
        rows[2 * k] = hn::InterleaveWholeLower(d8, before[k], before[kWidth / 2 + k]);
        rows[2 * k + 1] = hn::InterleaveWholeUpper(d8, before[k], before[kWidth / 2 + k]);
      }
    }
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

// Covers a table of any width with strips of 8, 4, 2 or 1 columns: body(T{}, row, rows, column).
template <typename Body>
void for_each_strip(size_t width, size_t count, const Body& body) {
  for (size_t row = 0; row < count; row += kStripRows) {
    for (size_t column = 0; column < width;) {
      const size_t strip = std::min<size_t>(8, std::bit_floor(width - column));
      with_type(strip, [&](auto type) HWY_ATTR { body(type, row, std::min(kStripRows, count - row), column); });
      column += strip;
    }
  }
}

bool is_value_width(size_t width) { return width <= 8 && std::has_single_bit(width); }

void split_any(size_t width, const uint8_t* values, size_t count, bool zigzag, uint8_t* columns) {
  if (is_value_width(width)) {
    with_type(width, [&]<typename T>(T) HWY_ATTR { split_values<T>(values, count, zigzag, columns, count); });
    return;
  }
  std::array<uint8_t, kStripRows * 8> strip;
  for_each_strip(width, count, [&]<typename T>(T, size_t row, size_t rows, size_t column) HWY_ATTR {
    for (size_t i = 0; i < rows; ++i) store(&strip[i * sizeof(T)], load<T>(values + (row + i) * width + column));
    split_values<T>(strip.data(), rows, false, columns + column * count + row, count);
  });
}

void merge_any(size_t width, const uint8_t* const* columns, size_t count, bool zigzag, uint8_t* values) {
  if (is_value_width(width)) {
    with_type(width, [&]<typename T>(T) HWY_ATTR { merge_values<T>(columns, 0, count, zigzag, values); });
    return;
  }
  std::array<uint8_t, kStripRows * 8> strip;
  for_each_strip(width, count, [&]<typename T>(T, size_t row, size_t rows, size_t column) HWY_ATTR {
    merge_values<T>(columns + column, row, rows, false, strip.data());
    for (size_t i = 0; i < rows; ++i) store(values + (row + i) * width + column, load<T>(&strip[i * sizeof(T)]));
  });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void split_columns(size_t width, const uint8_t* values, size_t count, bool zigzag, uint8_t* columns) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(split_any)(width, values, count, zigzag, columns);
}

void merge_columns(size_t width, const uint8_t* const* columns, size_t count, bool zigzag, uint8_t* values) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(merge_any)(width, columns, count, zigzag, values);
}

}  // namespace hcompress::codecs::simd
#endif
