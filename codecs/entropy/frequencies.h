// The symbol tables of the ANS coder: how they are stored, and what the kernels make of them.
#pragma once

#include <array>
#include <vector>

#include "codecs/base/byte_reader.h"

namespace hcompress::codecs {

using Histogram = std::array<uint32_t, 256>;

// Square roots of the counts. Chance moves a root by about a half whatever the count, so even steps waste no bits.
class SymbolTable {
 public:
  // At least one count is positive.
  SymbolTable(const Histogram& counts, int precision);
  explicit SymbolTable(ByteReader& stored);

  void write(std::vector<uint8_t>& out) const;
  // About what write() and the symbols take together.
  static double estimated_bits(const Histogram& counts);

  // In the forms of simd::rans_encode and simd::rans_decode. The decoder's needs spare entries after it.
  static constexpr uint32_t kDecoderSlack = 8;
  void fill_encoder(int precision, uint32_t* table) const;
  void fill_decoder(int precision, uint32_t* table) const;

 private:
  // They sum to 1 << precision, and no symbol with a root gets zero.
  Histogram frequencies(int precision) const;

  Histogram roots_{};
  size_t first_ = 0;
  size_t last_ = 0;
};

}  // namespace hcompress::codecs
