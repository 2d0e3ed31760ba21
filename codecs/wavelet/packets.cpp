#include "codecs/wavelet/packets.h"

#include <cmath>

namespace hcompress::codecs {
namespace {

// The lifting steps of Cohen, Daubechies and Feauveau's 9/7 wavelet, and the gain that makes it nearly orthonormal.
constexpr std::array kLifts{-1.586134342F, -0.05298011854F, 0.8829110762F, 0.4435068522F};
constexpr float kGain = 1.149604398F;
constexpr float kLoss = 0.8698644523F;

constexpr size_t kMostDepth = 48;
constexpr size_t kMostBands = 16384;

// A band as lines along one axis, whose values are runs of `inner` floats.
struct Lines {
  Lines(const Band& band, size_t axis) : length(band.lengths[axis]), lows((length + 1) / 2), highs(length / 2) {
    for (size_t a = 0; a < band.lengths.size(); ++a) (a < axis ? inner : count) *= a == axis ? 1 : band.lengths[a];
  }

  size_t length;
  size_t lows;
  size_t highs;
  size_t inner = 1;
  size_t count = 1;
};

std::array<Band, 2> halves_of(const Band& band, size_t axis) {
  std::array<Band, 2> halves{band, band};
  halves[0].lengths[axis] = (band.lengths[axis] + 1) / 2;
  halves[1].lengths[axis] = band.lengths[axis] / 2;
  halves[1].offset += halves[0].size();
  return halves;
}

void lift(float* __restrict to, const float* a, const float* b, size_t count, float weight) {
  for (size_t i = 0; i < count; ++i) to[i] += weight * (a[i] + b[i]);
}

// Even steps change the high band, and odd ones the low. A line is mirrored at its ends.
void lift_line(const Lines& lines, size_t step, float weight, float* low, float* high) {
  const size_t n = lines.inner;
  if (step % 2 == 0) {
    const size_t within = (lines.lows - 1) * n;
    lift(high, low, low + n, within, weight);
    if (lines.highs == lines.lows) lift(high + within, low + within, low + within, n, weight);
    return;
  }
  const size_t last = (lines.highs - 1) * n;
  lift(low, high, high, n, weight);
  lift(low + n, high, high + n, last, weight);
  if (lines.highs < lines.lows) lift(low + last + n, high + last, high + last, n, weight);
}

void scale(float* values, size_t count, float factor) {
  for (size_t i = 0; i < count; ++i) values[i] *= factor;
}

// Between a line and its even and odd runs.
template <bool kParts>
void deal(const Lines& lines, float* line, float* low, float* high) {
  const auto move = [](float* whole, float* part, size_t count) {
    kParts ? std::copy_n(whole, count, part) : std::copy_n(part, count, whole);
  };
  const size_t n = lines.inner;
  if (n == 1) {
    for (size_t j = 0; j < lines.highs; ++j) {
      (kParts ? low[j] : line[2 * j]) = kParts ? line[2 * j] : low[j];
      (kParts ? high[j] : line[2 * j + 1]) = kParts ? line[2 * j + 1] : high[j];
    }
  } else {
    for (size_t j = 0; j < lines.highs; ++j) {
      move(line + 2 * j * n, low + j * n, n);
      move(line + (2 * j + 1) * n, high + j * n, n);
    }
  }
  if (lines.highs < lines.lows) move(line + 2 * lines.highs * n, low + lines.highs * n, n);
}

void split(const Lines& lines, float* values, float* bands) {
  for (size_t line = 0; line < lines.count; ++line) {
    float* const low = bands + line * lines.lows * lines.inner;
    float* const high = bands + (lines.count * lines.lows + line * lines.highs) * lines.inner;
    deal<true>(lines, values + line * lines.length * lines.inner, low, high);
    for (size_t step = 0; step < kLifts.size(); ++step) lift_line(lines, step, kLifts[step], low, high);
    scale(low, lines.lows * lines.inner, kGain);
    scale(high, lines.highs * lines.inner, kLoss);
  }
}

// The bands are lost.
void join(const Lines& lines, float* bands, float* values) {
  for (size_t line = 0; line < lines.count; ++line) {
    float* const low = bands + line * lines.lows * lines.inner;
    float* const high = bands + (lines.count * lines.lows + line * lines.highs) * lines.inner;
    scale(low, lines.lows * lines.inner, kLoss);
    scale(high, lines.highs * lines.inner, kGain);
    for (size_t step = kLifts.size(); step-- > 0;) lift_line(lines, step, -kLifts[step], low, high);
    deal<false>(lines, values + line * lines.length * lines.inner, low, high);
  }
}

}  // namespace

class PacketTree::Search {
 public:
  Search(PacketTree& tree, float step, float* values)
      : tree_(tree),
        per_step_(1 / step),
        values_(values),
        tried_(Band{0, tree.lengths_}.size() * sizeof(float)),
        kept_(tried_.bytes().size()) {}

  void descend(const Band& band, size_t depth) {
    // What a band's place in the tree and the learning of its contexts take.
    constexpr double kBitsOfABand = 12;
    float* const values = values_ + band.offset;
    double least = bits_of(values, band.size()) * 0.995 - kBitsOfABand;
    size_t best = 0;
    const bool may_split =
        least > 0 && depth < kMostDepth && tree_.splits_.size() + 2 * kMostDepth < kMostBands &&
        std::any_of(values, values + band.size(), [this](float c) { return std::abs(c) * per_step_ > 0.4F; });
    for (size_t axis = 0; may_split && axis < band.lengths.size(); ++axis) {
      if (band.lengths[axis] < 2) continue;
      split(Lines(band, axis), values, tried_.as<float>());
      const double bits = bits_of(tried_.as<float>(), band.size());
      if (bits >= least) continue;
      std::tie(least, best) = std::pair(bits, axis + 1);
      std::swap(tried_.buffer(), kept_.buffer());
    }
    tree_.splits_.push_back(static_cast<uint8_t>(best));
    if (best == 0) return tree_.leaves_.push_back(band);
    std::copy_n(kept_.as<float>(), band.size(), values);
    for (const Band& half : halves_of(band, best - 1)) descend(half, depth + 1);
  }

 private:
  // About the sum of log2(1 + x^2) / 2, since a float's bits are nearly its logarithm.
  double bits_of(const float* coefficients, size_t count) const {
    const float factor = 3.0F * per_step_;
    uint64_t total = 0;
    for (size_t i = 0; i < count; ++i) {
      const float x = coefficients[i] * factor;
      total += std::bit_cast<uint32_t>(1 + x * x) - std::bit_cast<uint32_t>(1.0F);
    }
    return static_cast<double>(total) * 0x1p-24;
  }

  PacketTree& tree_;
  float per_step_;
  float* values_;
  Scratch tried_;
  Scratch kept_;
};

PacketTree::PacketTree(const Lengths& lengths, float step, float* values) : lengths_(lengths) {
  Search(*this, step, values).descend({0, lengths}, 0);
}

PacketTree::PacketTree(const Lengths& lengths, StreamReader& in) : lengths_(lengths) {
  Scratch memory(in.number(kMostBands));
  const ByteView codes = in.view(memory.bytes());
  read({0, lengths}, 0, codes);
  require_intact(splits_.size() == codes.size(), "its tree of wavelets is invalid");
}

void PacketTree::read(const Band& band, size_t depth, ByteView codes) {
  require_intact(splits_.size() < codes.size(), "its tree of wavelets is invalid");
  const uint8_t code = splits_.emplace_back(codes[splits_.size()]);
  if (code == 0) return leaves_.push_back(band);
  require_intact(code <= band.lengths.size() && band.lengths[code - 1] > 1 && depth < kMostDepth,
                 "its tree of wavelets is invalid");
  for (const Band& half : halves_of(band, code - 1)) read(half, depth + 1, codes);
}

void PacketTree::write(StreamWriter& out) const {
  out.note(splits_.size());
  out.add(splits_, {CodecId::ans});
}

void PacketTree::synthesize(float* coefficients) const {
  const Band whole{0, lengths_};
  Scratch spare(whole.size() * sizeof(float));
  bool is_zero = false;
  synthesize(0, whole, coefficients, spare.as<float>(), is_zero);
}

// Returns the node after this band's.
size_t PacketTree::synthesize(size_t node, const Band& band, float* coefficients, float* spare, bool& is_zero) const {
  float* const own = coefficients + band.offset;
  if (splits_[node] == 0) {
    is_zero = std::all_of(own, own + band.size(), [](float c) { return c == 0; });
    return node + 1;
  }
  const size_t axis = splits_[node++] - 1;
  is_zero = true;
  for (const Band& half : halves_of(band, axis)) {
    bool half_is_zero = false;
    node = synthesize(node, half, coefficients, spare, half_is_zero);
    is_zero = is_zero && half_is_zero;
  }
  if (is_zero) return node;
  join(Lines(band, axis), own, spare);
  std::copy_n(spare, band.size(), own);
  return node;
}

}  // namespace hcompress::codecs
