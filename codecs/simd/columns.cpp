// Byte columns: the transpose of an array of values.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/columns.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

// Rows at a time for widths that are not a power of two; a strip of them stays in the first-level cache.
constexpr size_t kStripRows = 256;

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
