#include "codecs/transforms/context.h"

#include <cmath>

#include "codecs/streams/decisions.h"
#include "codecs/transforms/predicted.h"

namespace hcompress::codecs {
namespace {

constexpr float kCoefficientsPerStep = 8;
// The guide is in 256ths of a step, counted from the first value.
constexpr int kFractionBits = 8;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);
constexpr float kFarthest = 1 << 22;
constexpr ValueType kIntegers{Kind::signed_integer, 4};

// What the choice of knots reckons with.
constexpr double kBitsPerCoefficient = 4;
constexpr double kBitsPerMiss = 3.5;
// Halving the spacing of the knots seldom gains more than this.
constexpr double kMostGain = 4;

int32_t nearest(float value, float limit) {
  const float within = std::min(limit, std::max(-limit, value));
  return static_cast<int32_t>(within + std::copysign(0.5F, within));
}

void fit_coefficients(std::span<const int32_t> values, const SplineShape& shape, Buffer& numbers) {
  numbers.resize(values.size_bytes());
  std::ranges::transform(values, reinterpret_cast<float*>(numbers.data()),
                         [first = static_cast<uint32_t>(values[0])](uint32_t value) {
                           return static_cast<float>(static_cast<int32_t>(value - first));
                         });
  fit_spline(shape, numbers);
  for (uint8_t* at = numbers.begin(); at < numbers.end(); at += 4) {
    store(at, nearest(load<float>(at) * kCoefficientsPerStep, kFarthest * kCoefficientsPerStep));
  }
}

// From the stored coefficients to an integer for each value, with a half added so that a shift rounds it.
const int32_t* make_guide(const SplineShape& shape, Buffer& numbers) {
  // What is stored here is read as an array, so in the machine's own byte order.
  for (uint8_t* at = numbers.begin(); at < numbers.end(); at += 4) {
    store(at, little_endian(static_cast<float>(load<int32_t>(at)) * ((1 << kFractionBits) / kCoefficientsPerStep)));
  }
  evaluate_spline(shape, numbers);
  constexpr float kLimit = kFarthest * (1 << kFractionBits);
  uint8_t* const data = numbers.data();
  for (size_t at = 0, size = numbers.size(); at < size; at += 4) {
    const float value = little_endian(load<float>(data + at));
    store(data + at, little_endian(static_cast<int32_t>(std::min(kLimit, std::max(-kLimit, value))) + kHalf));
  }
  return reinterpret_cast<const int32_t*>(data);
}

template <typename Coder>
class Walk {
 public:
  Walk(std::span<int32_t> values, const int32_t* guide, uint32_t first, const SplineShape& shape)
      : values_(values),
        guide_(guide),
        first_(first),
        row_(shape.size() > 1 ? shape[0].length : 2),
        memory_(row_ + values.size()) {
    std::ranges::fill(memory_.bytes(), 0);
  }

  void code_block(Coder& coder, size_t start) {
    const size_t length = std::min(kDecisionBlock, values_.size() - start);
    const int32_t* const guide = guide_ + start;
    auto* const values = reinterpret_cast<uint32_t*>(values_.data()) + start;
    int8_t* const sides = memory_.as<int8_t>() + row_ + start;
    const int8_t* const above = sides - row_;
    const uint32_t first = first_;
    int32_t least_margin = kHalf;
    uint32_t off = 0;
    int8_t off_above = 0;
    for (size_t i = 0; i < length; ++i) {
      least_margin = std::min(least_margin, margin_of(guide[i]));
      off_above = static_cast<int8_t>(off_above | (i < row_ ? above[i] : 0));
      if constexpr (Coder::kEncodes) off |= values[i] ^ (first + (guide[i] >> kFractionBits));
    }
    was_off_ = coder.code(any_off_[kClassOf[least_margin]][(was_off_ ? 2 : 0) + (off_above != 0 ? 1 : 0)], off != 0);
    if (!was_off_) {
      for (size_t i = 0; i < length && !Coder::kEncodes; ++i) values[i] = first + (guide[i] >> kFractionBits);
      return;
    }
    for (size_t i = 0; i < length; ++i) {
      const uint32_t predicted = first + (guide[i] >> kFractionBits);
      const int lean = (guide[i] & kHalf) != 0 ? 1 : -1;
      const size_t votes = 2 + lean * (*(sides + i - 1) + above[i]);
      const uint32_t residual = lean * code_residual(coder, situations_[kClassOf[margin_of(guide[i])]][votes],
                                                     distances_, Coder::kEncodes ? lean * (values[i] - predicted) : 0);
      values[i] = predicted + residual;
      sides[i] = static_cast<int8_t>(std::clamp(static_cast<int32_t>(residual), -1, 1));
    }
  }

 private:
  // How far the guide is from where it would round the other way.
  static int32_t margin_of(int32_t guide) { return (guide ^ ((guide & kHalf) != 0 ? -1 : 0)) & (kHalf - 1); }
  // Two classes for each doubling.
  static constexpr auto kClassOf = [] {
    std::array<uint8_t, kHalf + 1> classes{};
    for (unsigned margin = 0; margin <= kHalf; ++margin)
      classes[margin] = std::bit_width((margin + 1) * (margin + 1)) - 1;
    return classes;
  }();
  static constexpr size_t kClasses = kClassOf.back() + 1;

  std::span<int32_t> values_;
  const int32_t* guide_;
  uint32_t first_;
  size_t row_;
  Scratch memory_;  // the sign of each residual, after a row of zeros
  bool was_off_ = false;
  std::array<std::array<Odds, 4>, kClasses> any_off_{};
  std::array<std::array<Situation, 5>, kClasses> situations_{};
  Distances distances_{};
};

double coefficient_bytes(const SplineShape& shape) {
  return kBitsPerCoefficient / 8 * static_cast<double>(coefficient_count(shape));
}

double miss_bytes(std::span<const int32_t> values, const SplineShape& shape) {
  Scratch numbers;
  fit_coefficients(values, shape, numbers.buffer());
  const int32_t* const guide = make_guide(shape, numbers.buffer());
  const auto first = static_cast<uint32_t>(values[0]);
  uint32_t misses = 0;
  for (size_t i = 0; i < values.size(); ++i)
    misses += static_cast<uint32_t>(values[i]) != first + (guide[i] >> kFractionBits) ? 1 : 0;
  return kBitsPerMiss / 8 * misses;
}

}  // namespace

std::optional<SplineShape> choose_guide(std::span<const int32_t> values, SplineShape shape, size_t most) {
  std::optional<SplineShape> best;
  auto least = static_cast<double>(most);
  // The first spacing errs on the wide side, since flat parts of a field hide how curved the others are.
  for (double before = INFINITY; coefficient_bytes(shape) < least;) {
    const double size = coefficient_bytes(shape) + miss_bytes(values, shape);
    if (size < least) std::tie(least, best) = std::pair(size, shape);
    const size_t count = coefficient_count(shape);
    for (SplineAxis& axis : shape) axis.log_spacing -= axis.log_spacing > kLeastLogSpacing ? 1 : 0;
    const bool stalls = !best && 1.5 * size > before;
    if (size >= before || stalls || size > kMostGain * least || coefficient_count(shape) == count) break;
    before = size;
  }
  return best;
}

bool encode_guided(std::span<int32_t> values, const SplineShape& shape, StreamWriter& out) {
  Scratch numbers;
  fit_coefficients(values, shape, numbers.buffer());
  const auto first = static_cast<uint32_t>(values[0]);
  out.note(first);
  // The coefficients are as smooth as the field: second differences along two axes leave little of them.
  Lags lags;
  uint32_t lag = 1;
  for (const SplineAxis& axis : shape) {
    out.note(axis.log_spacing);
    if (axis.log_spacing > 0) lags.insert(lags.begin(), std::min<size_t>(2, kMostLags - lags.size()), lag);
    lag *= axis.coefficients();
  }
  Scratch work(numbers.bytes().size());
  std::optional<size_t> least;
  const StreamWriter::Mark start = out.mark();
  Lags first_order = lags;
  first_order.erase(std::ranges::unique(first_order).begin(), first_order.end());
  for (const Lags& tried : {lags, first_order}) {
    const StreamWriter::Mark middle = out.mark();
    encode_predicted({kIntegers, numbers.data(), coefficient_count(shape)}, {tried}, {CodecId::ans}, work.data(), out);
    const size_t size = out.mark().total() - middle.total();
    least&& size >= *least ? out.drop(middle, out.mark()) : out.drop(start, middle);
    least = size;
  }

  Walk<BinaryEncoder> walk(values, make_guide(shape, numbers.buffer()), first, shape);
  return encode_blocks(walk, values.size(), values.size_bytes(), out);
}

void decode_guided(std::span<int32_t> values, const Lags& axes, StreamReader& in) {
  std::optional<SplineShape> shape = box_of(axes, values.size());
  if (!shape) throw DamagedChunk("its axes do not make a box");
  const auto first = static_cast<uint32_t>(in.number(UINT32_MAX));
  for (SplineAxis& axis : *shape) {
    axis.log_spacing = static_cast<int>(in.number(kMostLogSpacing));
    require_intact(axis.coefficients() <= axis.length, "its spline has more coefficients than values");
  }
  Scratch numbers(coefficient_count(*shape) * kIntegers.width);
  decode_predicted({kIntegers, numbers.data(), coefficient_count(*shape)}, nullptr, in);
  Walk<BinaryDecoder> walk(values, make_guide(*shape, numbers.buffer()), first, *shape);
  decode_blocks(walk, values.size(), in);
}

}  // namespace hcompress::codecs
