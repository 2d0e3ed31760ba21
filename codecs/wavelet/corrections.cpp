#include "codecs/wavelet/corrections.h"

#include <cmath>

#include "codecs/streams/decisions.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kBlock = kDecisionBlock;
// In units; a little under two, which leaves room for rounding to the values' type.
constexpr double kMove = 1.984375;

enum State : uint8_t { kAsItIs = 0, kRaised = 1, kLowered = 2, kExact = 3 };

template <typename Float, typename Coder>
class Walk {
 public:
  using Bits = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  using Values = std::conditional_t<Coder::kEncodes, Plane, MutablePlane>;

  // The encoder adds the exact values that are new to `written`, and the decoder takes them from `unread`.
  Walk(const Values& plane, const float* approximations, const Lags& axes, const Units& units)
      : plane_(plane),
        approximations_(approximations),
        units_(units),
        middle_(units.middle()),
        row_(axes.size() > 1 ? axes[1] : 2),
        layer_(axes.size() > 2 ? axes[2] : 2 * row_),
        memory_(layer_ + plane.count) {
    std::ranges::fill(memory_.bytes(), kAsItIs);
  }

  void code_block(Coder& coder, size_t start) {
    const size_t length = std::min(kBlock, plane_.count - start);
    uint8_t* const states = memory_.data() + layer_ + start;
    std::array<Change, kBlock> changes{};
    bool any = false;
    if constexpr (Coder::kEncodes) {
      for (size_t i = 0; i < length; ++i) any |= (changes[i] = change_of(start + i)).state != kAsItIs;
    }
    uint8_t above = 0;
    uint8_t behind = 0;
    for (size_t i = 0; i < length; ++i) {
      above |= *(states + i - row_);
      behind |= *(states + i - layer_);
    }
    any = was_changed_ = coder.code(block_is_changed_[above][behind][was_changed_ ? 1 : 0], any);
    for (size_t i = 0; i < length; ++i) {
      const Float value = any ? code_value(coder, start + i, states + i, changes[i]) : moved(start + i, 0);
      if constexpr (!Coder::kEncodes) store(plane_.data + (start + i) * sizeof(Float), std::bit_cast<Bits>(value));
    }
  }

  const Tolerance* tolerance = nullptr;
  std::vector<uint8_t> written;
  ByteReader unread;

 private:
  struct Change {
    State state = kAsItIs;
    uint32_t moves = 0;
  };

  Float moved(size_t index, double moves) const {
    const double value = middle_ + (approximations_[index] + moves * kMove) * units_.unit;
    return static_cast<Float>(std::min(std::max(value, units_.lowest), units_.highest));
  }

  Bits bits_at(size_t index) const { return load<Bits>(plane_.data + index * sizeof(Float)); }

  // The difference is rounded too, so only one below the bound is sure to be within it.
  bool will_do(Float result, Float value) const {
    return std::abs(static_cast<double>(result) - value) < tolerance->most_error &&
           std::ranges::none_of(tolerance->fills, [result](double fill) { return result == fill; });
  }

  Change change_of(size_t index) const {
    const auto value = std::bit_cast<Float>(bits_at(index));
    const Float plain = moved(index, 0);
    if (stays_exact(value, *tolerance)) return {std::bit_cast<Bits>(plain) == bits_at(index) ? kAsItIs : kExact};
    if (will_do(plain, value)) return {};
    const double moves = std::round(((value - middle_) / units_.unit - approximations_[index]) / kMove);
    if (!(std::abs(moves) >= 1 && std::abs(moves) < 0x1p30) || !will_do(moved(index, moves), value)) return {kExact};
    return {moves > 0 ? kRaised : kLowered, static_cast<uint32_t>(std::abs(moves))};
  }

  Float code_value(Coder& coder, size_t index, uint8_t* state, const Change& change) {
    const uint8_t left = state[-1];
    const uint8_t above = *(state - row_);
    const uint8_t behind = *(state - layer_);
    const size_t ahead = *(state - row_ + 1) == kAsItIs ? 0 : (*(state - row_ + 1) == kExact ? 2 : 1);
    Neighbourly& odds = by_neighbours_[left][above][behind];
    if (!coder.code(odds.is_changed[ahead], change.state != kAsItIs)) return moved(index, 0);
    if (coder.code(odds.is_exact, change.state == kExact)) {
      *state = kExact;
      return std::bit_cast<Float>(code_exact(coder, index));
    }
    const bool lowered = coder.code(odds.is_lowered, change.state == kLowered);
    *state = lowered ? kLowered : kRaised;
    const double moves = code_distance(coder, distances_, change.moves);
    return moved(index, lowered ? -moves : moves);
  }

  // Zeros and fill values recur, so the last two different ones are kept.
  Bits code_exact(Coder& coder, size_t index) {
    const Bits wanted = Coder::kEncodes ? bits_at(index) : 0;
    if (coder.code(is_recent_[0], wanted == recent_[0])) return recent_[0];
    if (!coder.code(is_recent_[1], wanted == recent_[1])) {
      if constexpr (Coder::kEncodes) {
        written.insert(written.end(), plane_.data + index * sizeof(Float), plane_.data + (index + 1) * sizeof(Float));
      }
      recent_[1] = Coder::kEncodes ? wanted : unread.get<Bits>();
    }
    std::swap(recent_[0], recent_[1]);
    return recent_[0];
  }

  struct Neighbourly {
    std::array<Odds, 3> is_changed;
    Odds is_exact;
    Odds is_lowered;
  };

  Values plane_;
  const float* approximations_;
  Units units_;
  double middle_;
  size_t row_;
  size_t layer_;
  Scratch memory_;
  bool was_changed_ = false;
  std::array<Bits, 2> recent_{};

  std::array<std::array<std::array<Odds, 2>, 4>, 4> block_is_changed_{};
  std::array<std::array<std::array<Neighbourly, 4>, 4>, 4> by_neighbours_{};
  std::array<Odds, 2> is_recent_{};
  DistanceOdds distances_{};
};

template <typename Float>
void encode_as(const Plane& plane, const float* approximations, const Lags& axes, const Units& units,
               const Tolerance& tolerance, StreamWriter& out) {
  Walk<Float, BinaryEncoder> walk(plane, approximations, axes, units);
  walk.tolerance = &tolerance;
  encode_blocks(walk, plane.count, SIZE_MAX, out);
  out.add_raw(walk.written);
}

template <typename Float>
void decode_as(const MutablePlane& plane, const float* approximations, const Lags& axes, const Units& units,
               StreamReader& in) {
  BinaryDecoder coder(in.view_raw());
  Walk<Float, BinaryDecoder> walk(plane, approximations, axes, units);
  walk.unread = ByteReader(in.view_raw());
  for (size_t start = 0; start < plane.count; start += kBlock) walk.code_block(coder, start);
  require_intact(coder.at_end() && walk.unread.at_end(), "a sub-task has bytes left over");
}

}  // namespace

void encode_corrections(const Plane& plane, const float* approximations, const Lags& axes, const Units& units,
                        const Tolerance& tolerance, StreamWriter& out) {
  (plane.width == 4 ? encode_as<float> : encode_as<double>)(plane, approximations, axes, units, tolerance, out);
}

void decode_corrections(const MutablePlane& plane, const float* approximations, const Lags& axes, const Units& units,
                        StreamReader& in) {
  (plane.width == 4 ? decode_as<float> : decode_as<double>)(plane, approximations, axes, units, in);
}

}  // namespace hcompress::codecs
