// What `context` and `wavelet` share: a residual as binary decisions, and a stream of those, block by block.
#pragma once

#include "codecs/entropy/binary_coder.h"
#include "codecs/streams/streams.h"

namespace hcompress::codecs {

inline constexpr size_t kDecisionBlock = 16;

struct Situation {
  Odds is_off;
  Odds is_below;
};

struct DistanceOdds {
  std::array<Odds, 31> is_longer;
  std::array<Odds, 32> second_bit;
  Odds low_bit;
};
// For residuals above zero, and below.
using Distances = std::array<DistanceOdds, 2>;

// A number above zero: its number of bits in unary, and then the bits after the first.
template <typename Coder>
[[gnu::always_inline]] inline uint32_t code_distance(Coder& coder, DistanceOdds& odds, uint32_t distance) {
  size_t bits = 0;
  while (bits < odds.is_longer.size() && coder.code(odds.is_longer[bits], distance >> bits > 1)) ++bits;
  uint32_t result = 1;
  for (size_t bit = bits; bit-- > 0;) {
    result =
        2 * result + coder.code(bit + 1 == bits ? odds.second_bit[bits] : odds.low_bit, (distance >> bit & 1) != 0);
  }
  return result;
}

template <typename Coder>
[[gnu::always_inline]] inline uint32_t code_residual(Coder& coder, Situation& situation, Distances& distances,
                                                     uint32_t residual) {
  if (!coder.code(situation.is_off, residual != 0)) return 0;
  const bool below = coder.code(situation.is_below, static_cast<int32_t>(residual) < 0);
  const uint32_t result = code_distance(coder, distances[below ? 1 : 0], below ? 0 - residual : residual);
  return below ? 0 - result : result;
}

// A coder, and memory for its output.
class GrowingEncoder {
 public:
  BinaryEncoder& coder() { return coder_; }

  void make_room_for_a_block() {
    if (coder_.size() + kRoom <= memory_.bytes().size()) return;
    memory_.buffer().resize(2 * (coder_.size() + kRoom));
    coder_.move_to(memory_.data());
  }

  void finish(StreamWriter& out) { out.add_raw(memory_.bytes().first(coder_.finish())); }

 private:
  static constexpr size_t kMostDecisions = 68;  // of a value
  static constexpr size_t kRoom = (kDecisionBlock * kMostDecisions + 8) * BinaryEncoder::kMostBytes;

  Scratch memory_{kRoom};
  BinaryEncoder coder_{memory_.data()};
};

// Calls walk.code_block(coder, start) for each block. Returns false, and adds nothing, if that takes over `most` bytes.
template <typename Walk>
bool encode_blocks(Walk& walk, size_t count, size_t most, StreamWriter& out) {
  GrowingEncoder encoder;
  for (size_t start = 0; start < count; start += kDecisionBlock) {
    encoder.make_room_for_a_block();
    walk.code_block(encoder.coder(), start);
    if (encoder.coder().size() > most) return false;
  }
  encoder.finish(out);
  return true;
}

template <typename Walk>
void decode_blocks(Walk& walk, size_t count, StreamReader& in) {
  BinaryDecoder coder(in.view_raw());
  for (size_t start = 0; start < count; start += kDecisionBlock) walk.code_block(coder, start);
  require_intact(coder.at_end(), "a sub-task has bytes left over");
}

}  // namespace hcompress::codecs
