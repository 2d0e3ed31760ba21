#include "codecs/wavelet/coefficients.h"

#include <cmath>

#include "codecs/streams/decisions.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kBlock = kDecisionBlock;
constexpr float kLargestSteps = 0x1p30F;
constexpr int kLargestSize = 127;

// The whole numbers of one band, cut to a byte, with zeros around them.
class Sizes {
 public:
  void reset(const Band& band) {
    band_ = band;
    lags_ = {};
    size_t stride = 1;
    size_t axes = 0;
    for (const size_t length : band.lengths) {
      if (length > 1 && axes < lags_.size()) lags_[axes++] = stride;
      stride *= length;
    }
    // A missing axis has the values further back along the others.
    if (axes < 2) lags_[1] = 3;
    if (axes < 3) lags_[2] = 2 * lags_[1];
    before_ = lags_[2] + lags_[1] + 2;
    memory_.buffer().resize(before_ + band.size() + kBlock + 1);
    std::ranges::fill(memory_.bytes(), 0);
  }

  const Band& band() const { return band_; }
  size_t row() const { return lags_[1]; }
  size_t layer() const { return lags_[2]; }
  int8_t* data() { return memory_.as<int8_t>() + before_; }

 private:
  Band band_{0, {1, 1, 1, 1}};
  std::array<size_t, 3> lags_{};
  size_t before_ = 0;
  Scratch memory_;
};

// For each place in a band, how busy the last band that had anything was at the same place.
void project(Sizes& earlier, const Band& band, uint8_t* hints) {
  const Lengths& from = earlier.band().lengths;
  const Lengths& to = band.lengths;
  std::vector<size_t> columns(to[0]);
  for (size_t x = 0; x < to[0]; ++x) columns[x] = uint64_t{x} * from[0] / to[0];
  const auto nearest = [&](size_t index, size_t axis) {
    return static_cast<size_t>(uint64_t{index} * from[axis] / to[axis]);
  };
  for (size_t w = 0; w < to[3]; ++w) {
    for (size_t z = 0; z < to[2]; ++z) {
      for (size_t y = 0; y < to[1]; ++y) {
        const int8_t* const row =
            earlier.data() + ((nearest(w, 3) * from[2] + nearest(z, 2)) * from[1] + nearest(y, 1)) * from[0];
        for (const size_t x : columns)
          *hints++ = static_cast<uint8_t>(
              std::min(2 * std::abs(row[x]) + std::abs(*(row + x - 1)) + std::abs(row[x + 1]), 255));
      }
    }
  }
}

template <typename Coder>
class Walk {
 public:
  // The encoder has the `exact` coefficients.
  Walk(const float* exact, float step, float* rounded)
      : exact_(exact), step_(step), per_step_(1 / step), rounded_(rounded) {
    earlier_->reset({0, {1, 1, 1, 1}});
  }

  // make_room() is called before each block.
  template <typename MakeRoom>
  void code_band(Coder& coder, const Band& band, const MakeRoom& make_room) {
    std::fill_n(rounded_ + band.offset, band.size(), 0.0F);
    make_room();
    if (!coder.code(band_is_busy_, Coder::kEncodes && has_any(band.offset, band.size()))) return;
    sizes_->reset(band);
    hints_.buffer().resize(band.size());
    project(*earlier_, band, hints_.data());
    for (size_t start = 0; start < band.size(); start += kBlock) {
      make_room();
      code_block(coder, band.offset, start, std::min(kBlock, band.size() - start));
    }
    std::swap(sizes_, earlier_);
  }

 private:
  // A coefficient is rounded down more readily than up, which saves more than the larger error costs.
  static constexpr float kRoundsUpFrom = 0.62F;
  static constexpr size_t kLevels = 20;
  static constexpr size_t kHints = 4;

  // Half-octaves.
  static size_t level_of(uint32_t total) {
    return total < 2
               ? total
               : std::min<size_t>(kLevels - 1, 2 * std::bit_width(total) - 4 + (total >> (std::bit_width(total) - 2)));
  }
  static size_t hint_of(uint32_t hint) { return std::min<size_t>(kHints - 1, std::bit_width((hint + 1) / 2)); }
  static size_t side_of(int8_t size) { return size > 0 ? 1 : (size < 0 ? 2 : 0); }

  uint32_t whole_steps(size_t index) const {
    return static_cast<uint32_t>(std::min(kLargestSteps, std::abs(exact_[index]) * per_step_ + (1 - kRoundsUpFrom)));
  }
  bool has_any(size_t first, size_t count) const {
    uint32_t any = 0;
    for (size_t i = first; i < first + count; ++i)
      any |= std::abs(exact_[i]) * per_step_ + (1 - kRoundsUpFrom) >= 1 ? 1 : 0;
    return any != 0;
  }

  void code_block(Coder& coder, size_t offset, size_t start, size_t length) {
    int8_t* const sizes = sizes_->data() + start;
    const uint8_t* const hints = hints_.data() + start;
    const size_t row = sizes_->row();
    const size_t layer = sizes_->layer();
    // The block's own sizes are still zero.
    uint8_t around = sizes[-1] | sizes[-2];
    uint8_t hinted = 0;
    for (size_t i = 0; i < length; ++i) {
      around |= *(sizes + i - row) | *(sizes + i - layer);
      hinted |= hints[i];
    }
    if (around == 0) {
      const bool busy = coder.code(block_is_busy_[hint_of(hinted)][was_busy_ ? 1 : 0],
                                   Coder::kEncodes && has_any(offset + start, length));
      was_busy_ = busy;
      if (!busy) return;
    }
    bool is_first = around == 0;
    for (size_t i = 0; i < length; ++i) {
      int8_t* const here = sizes + i;
      const auto size = [here](size_t lag) { return static_cast<uint32_t>(std::abs(*(here - lag))); };
      const size_t level =
          level_of(3 * (size(1) + size(row)) + 2 * size(layer) + size(2) + size(row + 1) + size(row - 1) +
                   size(layer + 1) + size(layer - 1) + size(layer - row) + size(layer + row));
      const size_t hint = hint_of(hints[i]);
      const uint32_t steps = Coder::kEncodes ? whole_steps(offset + start + i) : 0;
      if (!coder.code(is_nonzero_[is_first ? kLevels : level][hint], steps != 0)) continue;
      is_first = false;
      const bool negative =
          coder.code(is_negative_[side_of(here[-1])][side_of(*(here - row))][side_of(*(here - layer))],
                     Coder::kEncodes && exact_[offset + start + i] < 0);
      const uint32_t distance = code_distance(coder, distances_[level], steps);
      const auto cut = static_cast<int>(std::min<uint32_t>(distance, kLargestSize));
      *here = static_cast<int8_t>(negative ? -cut : cut);
      rounded_[offset + start + i] = static_cast<float>(distance) * (negative ? -step_ : step_);
    }
  }

  const float* exact_;
  float step_;
  float per_step_;
  float* rounded_;
  std::array<Sizes, 2> both_;
  Sizes* sizes_ = both_.data();
  Sizes* earlier_ = &both_[1];
  Scratch hints_;
  bool was_busy_ = false;

  Odds band_is_busy_;
  std::array<std::array<Odds, 2>, kHints> block_is_busy_{};
  std::array<std::array<Odds, kHints>, kLevels + 1> is_nonzero_{};
  std::array<std::array<std::array<Odds, 3>, 3>, 3> is_negative_{};
  std::array<DistanceOdds, kLevels> distances_{};
};

}  // namespace

void encode_coefficients(const PacketTree& tree, const float* coefficients, float step, float* rounded,
                         StreamWriter& out) {
  GrowingEncoder encoder;
  Walk<BinaryEncoder> walk(coefficients, step, rounded);
  for (const Band& band : tree.leaves())
    walk.code_band(encoder.coder(), band, [&] { encoder.make_room_for_a_block(); });
  encoder.finish(out);
}

void decode_coefficients(const PacketTree& tree, float step, float* rounded, StreamReader& in) {
  BinaryDecoder coder(in.view_raw());
  Walk<BinaryDecoder> walk(nullptr, step, rounded);
  for (const Band& band : tree.leaves()) walk.code_band(coder, band, [] {});
  require_intact(coder.at_end(), "a sub-task has bytes left over");
}

}  // namespace hcompress::codecs
