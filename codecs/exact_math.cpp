#include "codecs/exact_math.h"

#include <array>

namespace hcompress::codecs {
namespace {

constexpr auto kSmallCounts = [] {
  std::array<float, 2049> table{};
  for (size_t count = 1; count < table.size(); ++count) {
    table[count] = static_cast<float>(static_cast<double>(count) * portable_log2(static_cast<double>(count)));
  }
  return table;
}();

}  // namespace

double count_log2(uint64_t count) {
  if (count < kSmallCounts.size()) return kSmallCounts[count];
  return static_cast<double>(count) * portable_log2(static_cast<double>(count));
}

double entropy_bits(std::span<const uint32_t> counts) {
  // Four sums, so that the additions overlap.
  std::array<double, 4> sums{};
  uint64_t total = 0;
  size_t i = 0;
  for (; i + 4 <= counts.size(); i += 4) {
    for (size_t k = 0; k < 4; ++k) {
      sums[k] += count_log2(counts[i + k]);
      total += counts[i + k];
    }
  }
  for (; i < counts.size(); ++i) {
    sums[0] += count_log2(counts[i]);
    total += counts[i];
  }
  return std::max(0.0, count_log2(total) - (sums[0] + sums[1] + sums[2] + sums[3]));
}

}  // namespace hcompress::codecs
