#include "codecs/base/exact_math.h"

#include <array>

namespace hcompress::codecs {
namespace {

constexpr double kUnit = 1.0 / (1 << 16);
constexpr auto kSmallCounts = [] {
  std::array<uint32_t, 2049> table{};
  for (size_t count = 1; count < table.size(); ++count) {
    table[count] =
        static_cast<uint32_t>(static_cast<double>(count) * portable_log2(static_cast<double>(count)) / kUnit);
  }
  return table;
}();

}  // namespace

double count_log2(uint64_t count) {
  if (count < kSmallCounts.size()) return kSmallCounts[count] * kUnit;
  return static_cast<double>(count) * portable_log2(static_cast<double>(count));
}

Entropy entropy_of(std::span<const uint32_t> counts) {
  uint32_t total = 0;
  uint32_t symbols = 0;
  for (const uint32_t count : counts) {
    total += count;
    symbols += count > 0 ? 1 : 0;
  }
  uint64_t small = 0;
  double large = 0;
  if (total < kSmallCounts.size()) {
#pragma GCC unroll 8
    for (const uint32_t count : counts) small += kSmallCounts[count];
  } else {
    for (const uint32_t count : counts) {
      if (count < kSmallCounts.size()) {
        small += kSmallCounts[count];
      } else {
        large += count_log2(count);
      }
    }
  }
  return {std::max(0.0, count_log2(total) - large - static_cast<double>(small) * kUnit), symbols};
}

}  // namespace hcompress::codecs
