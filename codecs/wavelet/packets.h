// A box of floats as wavelet packets: it is split into a low and a high band along an axis, and so is each band in
// turn.
#pragma once

#include <array>
#include <vector>

#include "codecs/streams/streams.h"

namespace hcompress::codecs {

// Fastest first, and 1 for those that an array lacks.
using Lengths = std::array<size_t, 4>;

// Its coefficients lie together, the low band's before the high one's.
struct Band {
  size_t offset = 0;
  Lengths lengths{};

  size_t size() const { return lengths[0] * lengths[1] * lengths[2] * lengths[3]; }
};

class PacketTree {
 public:
  // Turns the values into coefficients. It splits where that leaves fewer that are large beside `step`.
  PacketTree(const Lengths& lengths, float step, float* values);
  PacketTree(const Lengths& lengths, StreamReader& in);

  void write(StreamWriter& out) const;
  // The bands that are not split, in order.
  const std::vector<Band>& leaves() const { return leaves_; }
  void synthesize(float* coefficients) const;

 private:
  class Search;

  void read(const Band& band, size_t depth, ByteView codes);
  size_t synthesize(size_t node, const Band& band, float* coefficients, float* spare, bool& is_zero) const;

  Lengths lengths_;
  std::vector<uint8_t> splits_;  // for each band, before those within it: its axis plus one, or 0
  std::vector<Band> leaves_;
};

}  // namespace hcompress::codecs
