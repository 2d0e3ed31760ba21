#include "codecs/entropy/frequencies.h"

#include <cmath>
#include <numeric>

#include "codecs/base/exact_math.h"

namespace hcompress::codecs {
namespace {

constexpr uint32_t kLargestRoot = 255;
constexpr double kBitsPerRoot = 4.5;

}  // namespace

SymbolTable::SymbolTable(const Histogram& counts, int precision) : last_(counts.size() - 1) {
  while (counts[first_] == 0) ++first_;
  while (counts[last_] == 0) --last_;
  const auto total = static_cast<float>(std::accumulate(counts.begin(), counts.end(), uint64_t{0}));
  const float scale = std::min(0.5F, static_cast<float>(8 << precision) / total);
  for (size_t s = first_; s <= last_; ++s) {
    const auto doubled = static_cast<uint32_t>(std::sqrt(static_cast<float>(counts[s]) * scale) * 2);
    roots_[s] = std::max<uint32_t>((doubled + 1) / 2, counts[s] > 0 ? 1 : 0);
  }
}

// Each root is the zigzagged step from the one before, as an Elias gamma code of that plus one.
void SymbolTable::write(std::vector<uint8_t>& out) const {
  out.push_back(static_cast<uint8_t>(first_));
  out.push_back(static_cast<uint8_t>(last_));
  const size_t start = out.size();
  out.resize(start + 17 * (last_ - first_ + 1) / 8 + 9);
  size_t position = 0;
  uint64_t pending = 0;
  uint32_t previous = 0;
  for (size_t s = first_; s <= last_; previous = roots_[s++]) {
    const uint32_t code = 1 + (roots_[s] >= previous ? 2 * (roots_[s] - previous) : 2 * (previous - roots_[s]) - 1);
    const int low = static_cast<int>(std::bit_width(code)) - 1;
    pending |= uint64_t{(code - (1U << low)) * 2 + 1} << (position % 8 + low);
    store(&out[start + position / 8], pending);
    pending >>= (position % 8 + 2 * low + 1) / 8 * 8;
    position += 2 * low + 1;
  }
  out.resize(start + (position + 7) / 8);
}

SymbolTable::SymbolTable(ByteReader& stored) : first_(stored.byte()), last_(stored.byte()) {
  const ByteView bytes = stored.rest();
  size_t position = 0;
  uint32_t root = 0;
  uint32_t any = 0;
  for (size_t s = first_; s <= last_; ++s) {
    const size_t at = position / 8;
    uint32_t window = 0;
    if (at + 4 <= bytes.size()) {
      window = load<uint32_t>(&bytes[at]);
    } else {
      for (size_t k = at; k < bytes.size(); ++k) window |= uint32_t{bytes[k]} << (8 * (k - at));
    }
    window >>= position % 8;
    const int low = std::countr_zero(window);
    require_intact(low <= 8, "an ANS table has an invalid code");
    const uint32_t step = (1U << low) + ((window >> (low + 1)) & ((1U << low) - 1)) - 1;
    position += 2 * low + 1;
    root += (step >> 1) ^ (0 - (step & 1));
    require_intact(root <= kLargestRoot, "an ANS table has an invalid weight");
    any |= roots_[s] = root;
  }
  require_intact(any != 0, "an ANS table is empty");
  stored.take((position + 7) / 8);
}

double SymbolTable::estimated_bits(const Histogram& counts) {
  const Entropy entropy = entropy_of(counts);
  return entropy.bits + 24 + kBitsPerRoot * static_cast<double>(entropy.symbols);
}

// Every symbol gets one slot. The other slots go by how far each symbol's share exceeds that one.
Histogram SymbolTable::frequencies(int precision) const {
  uint64_t total = 0;
  uint64_t spare = uint64_t{1} << precision;
  for (size_t s = first_; s <= last_; ++s) {
    total += uint64_t{roots_[s]} * roots_[s];
    spare -= roots_[s] > 0 ? 1 : 0;
  }
  const auto excess = [&](size_t s) { return std::max((uint64_t{roots_[s]} * roots_[s]) << precision, total) - total; };
  uint64_t total_excess = 0;
  for (size_t s = first_; s <= last_; ++s) total_excess += excess(s);

  // Rounded up, so that the last running total reaches `spare`, and by so little that it cannot pass it.
  const uint64_t share = (spare << 40) / total_excess + 1;
  Histogram result{};
  uint64_t running = 0;
  uint64_t given = 0;
  for (size_t s = first_; s <= last_; ++s) {
    running += excess(s);
    const uint64_t due = (running * share) >> 40;
    result[s] = static_cast<uint32_t>(due - given) + (roots_[s] > 0 ? 1 : 0);
    given = due;
  }
  return result;
}

void SymbolTable::fill_encoder(int precision, uint32_t* table) const {
  const Histogram frequency = frequencies(precision);
  uint32_t start = 0;
  for (size_t s = first_; s <= last_; start += frequency[s++]) table[s] = start << 16 | frequency[s];
}

void SymbolTable::fill_decoder(int precision, uint32_t* table) const {
  const Histogram frequency = frequencies(precision);
  for (size_t s = first_; s <= last_; table += frequency[s++]) {
    const uint32_t entry = (frequency[s] - 1) << 20 | static_cast<uint32_t>(s);
    // Eight at a time: the next symbol, or the slack after the table, takes the surplus.
    for (uint32_t slot = 0; slot < frequency[s]; slot += kDecoderSlack) {
      for (uint32_t k = 0; k < kDecoderSlack; ++k) table[slot + k] = entry + ((slot + k) << 8);
    }
  }
}

}  // namespace hcompress::codecs
