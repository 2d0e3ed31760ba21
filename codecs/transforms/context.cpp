#include "codecs/transforms/context.h"

#include "codecs/streams/axes.h"
#include "codecs/streams/decisions.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kBlock = simd::kStencilBlock;
static_assert(kBlock == kDecisionBlock);

// An array with zeros before it for the lags to reach into, and a block of them after it.
template <typename T>
class Padded {
 public:
  Padded(size_t before, size_t count)
      : memory_((before + count + kBlock) * sizeof(T)), data_(memory_.as<T>() + before) {
    std::fill_n(data_ - before, before, 0);
    std::fill_n(data_ + count, kBlock, 0);
  }
  T* data() const { return data_; }

 private:
  Scratch memory_;
  T* data_;
};

struct Shape {
  Shape(Lags given, size_t values) : axes(std::move(given)), count(values), lags(stencil_lags(axes, count)) {
    row = axes.size() > 1 ? axes[1] : 3;
    layer = axes.size() > 2 ? axes[2] : (axes.size() > 1 ? 2 * row : 4);
    reach = std::max<size_t>({std::ranges::max(lags), row + 1, layer, kBlock});
  }

  Lags axes;
  size_t count;
  Lags lags;
  size_t row = 0;
  size_t layer = 0;
  size_t reach = 0;
};

struct Predictor {
  size_t copied_lag = 1;  // a block that repeats the values so far before it is one decision
  std::vector<int32_t> weights{};
};

// In a calm field nearly all blocks are copies, so this is its inner loop.
bool is_copy(const uint32_t* block, size_t length, size_t lag) {
  if (length < kBlock) return std::equal(block, block + length, block - lag);
  uint32_t differences = 0;
  for (size_t i = 0; i < kBlock; ++i) differences |= block[i] ^ *(block + i - lag);
  return differences == 0;
}

// Everything that both directions learn as they go.
template <typename Coder>
class Walk {
 public:
  Walk(const Shape& shape, const Predictor& predictor, const uint8_t* present, uint32_t* values)
      : shape_(shape),
        copied_lag_(predictor.copied_lag),
        present_(present),
        values_(values),
        misses_(shape.reach, shape.count),
        copies_(shape.reach / kBlock + 2, shape.count / kBlock + 1) {
    std::fill(copies_.data() - (shape.reach / kBlock + 2), copies_.data(), 1);
    for (size_t j = 0; j < predictor.weights.size(); ++j) {
      const simd::Tap tap{shape.lags[j + 1], static_cast<uint32_t>(predictor.weights[j])};
      total_weight_ += tap.weight;
      if (tap.weight != 0) (Coder::kEncodes || tap.lag >= kBlock ? known_taps_ : near_taps_).push_back(tap);
    }
  }

  [[gnu::always_inline]] void code_block(Coder& coder, size_t start) {
    const size_t length = std::min(kBlock, shape_.count - start);
    uint32_t* const block = values_ + start;
    uint8_t* const copy = copies_.data() + start / kBlock;
    const uint32_t present = present_in(start, length);
    const auto before = [copy](size_t lag, size_t least) {
      return *(copy - std::max(least, (lag + kBlock / 2) / kBlock));
    };
    const size_t copies_around = copy[-1] + 2 * before(shape_.row, 2) + 4 * before(shape_.layer, 1);
    // Among blocks that are none, asking costs more than it tells.
    bool copied = present == 0;
    if (!copied && (copies_around & (copies_around - 1)) != 0) {
      copied = coder.code(is_copy_[copies_around][level_near(start)],
                          Coder::kEncodes && is_copy(block, length, copied_lag_));
    }
    if (copied) {
      if constexpr (!Coder::kEncodes) copy_block(block, length);
      std::fill_n(misses_.data() + start, kBlock, 0);
    } else {
      code_values(coder, start, length, present);
    }
    *copy = copied || is_copy(block, length, copied_lag_) ? 1 : 0;
  }

 private:
  // A miss is the distance from a value to its prediction, in 16ths; a level is the logarithm of a sum of them.
  static constexpr int kMissShift = kWeightBits - 4;
  static constexpr uint8_t kMissOfAGap = 12;
  static constexpr size_t kLevels = 10;
  static constexpr auto kLevelOf = [] {
    std::array<uint8_t, 9 * 256> levels{};
    for (size_t sum = 1; sum < levels.size(); ++sum) levels[sum] = std::bit_width(sum / 8 + 1);
    return levels;
  }();
  static constexpr size_t kFractions = 4;
  static constexpr size_t kAgreements = 4;

  struct Residual {
    Situation* situation;
    Distances* distances;
    uint32_t value;
  };

  uint32_t present_in(size_t start, size_t length) const {
    if (present_ == nullptr) return ~0U;
    return (present_[start / 8] | (length > 8 ? present_[start / 8 + 1] << 8 : 0)) & ((1U << length) - 1);
  }

  void copy_block(uint32_t* block, size_t length) const {
    if (copied_lag_ >= kBlock && length == kBlock) {
      std::memcpy(block, block - copied_lag_, kBlock * sizeof *block);
    } else if (copied_lag_ == 1) {
      std::fill_n(block, length, block[-1]);
    } else {
      for (size_t i = 0; i < length; ++i) block[i] = *(block + i - copied_lag_);
    }
  }

  size_t level_near(size_t start) const {
    uint32_t sum = 0;
    for (const size_t lag : {shape_.row, shape_.layer}) {
      const uint8_t* const misses = misses_.data() + start - std::max(lag, kBlock);
      for (size_t i = 0; i < kBlock; ++i) sum += misses[i];
    }
    return kLevelOf[sum / 4];
  }

  [[gnu::always_inline]] void code_values(Coder& coder, size_t start, size_t length, uint32_t present) {
    std::array<uint32_t, kBlock> sums;
    simd::weigh_block(values_ + start, known_taps_, sums.data());
    const std::span<const simd::Tap> near_taps = near_taps_;
    const uint32_t total_weight = total_weight_;
    const size_t row = shape_.row;
    const size_t layer = shape_.layer;
    // The encoder codes them afterwards, so that its mispredicted branches do not hold up this arithmetic.
    std::array<Residual, kBlock> residuals;
    Residual* put_off = residuals.data();
    uint32_t* value = values_ + start;
    uint8_t* miss = misses_.data() + start;
    for (size_t i = 0; i < length; ++i, ++value, ++miss) {
      if ((present >> i & 1) == 0) {
        *value = *(value - copied_lag_);
        *miss = kMissOfAGap;
        continue;
      }
      uint32_t sum = sums[i] - total_weight * value[-1] + (1 << (kWeightBits - 1));
      if constexpr (!Coder::kEncodes) {
        for (const simd::Tap& tap : near_taps) sum += tap.weight * *(value - tap.lag);
      }
      const uint32_t predicted = value[-1] + (static_cast<int32_t>(sum) >> kWeightBits);
      // Seen in a mirror where need be, the exact prediction is at or above the rounded one.
      const int32_t signed_fraction = static_cast<int32_t>(sum % (1 << kWeightBits)) - (1 << (kWeightBits - 1));
      const auto mirror = static_cast<uint32_t>(signed_fraction >> 31);
      const uint32_t fraction = signed_fraction ^ mirror;

      const uint8_t* const above = miss - row;
      const size_t level = kLevelOf[2 * (miss[-1] + above[0] + *(miss - layer)) + miss[-2] + above[-1] + above[1]];
      const size_t agreeing =
          size_t{value[-1] == predicted} + (*(value - row) == predicted) + (*(value - layer) == predicted);
      Situation& situation = situations_[level][fraction >> (kWeightBits - 3)][agreeing];
      uint32_t residual = 0;
      if constexpr (Coder::kEncodes) {
        residual = ((*value - predicted) ^ mirror) - mirror;
        *put_off++ = {&situation, &distances_[level], residual};
      } else {
        residual = code_residual(coder, situation, distances_[level], 0);
        *value = predicted + ((residual ^ mirror) - mirror);
      }
      const int32_t whole = std::clamp(static_cast<int32_t>(residual), -15, 15) * (1 << kWeightBits);
      *miss = static_cast<uint8_t>(std::abs(whole - static_cast<int32_t>(fraction)) >> kMissShift);
    }
    for (const Residual& one : std::span(residuals.data(), put_off))
      code_residual(coder, *one.situation, *one.distances, one.value);
  }

  const Shape& shape_;
  size_t copied_lag_;
  const uint8_t* present_;
  uint32_t* values_;
  Padded<uint8_t> misses_;
  Padded<uint8_t> copies_;  // one for each block
  std::vector<simd::Tap> known_taps_;
  std::vector<simd::Tap> near_taps_;  // these reach into the block being decoded
  uint32_t total_weight_ = 0;

  std::array<std::array<Odds, kLevels>, 8> is_copy_{};
  std::array<std::array<std::array<Situation, kAgreements>, kFractions>, kLevels> situations_{};
  std::array<Distances, kLevels> distances_{};
};

bool narrow(const Plane& integers, uint32_t* values) {
  if (integers.width == 4) {
    std::memcpy(values, integers.data, integers.size());
    return true;
  }
  uint64_t beyond = 0;
  for (size_t i = 0, count = integers.count; i < count; ++i) {
    const auto wide = load<uint64_t>(integers.data + 8 * i);
    values[i] = static_cast<uint32_t>(wide);
    beyond |= wide + (1U << 31);
  }
  return beyond >> 32 == 0;
}

// The axis along which most blocks of a sample repeat. A gap takes the values of the row before, which are nearest.
size_t choose_copied_axis(const uint32_t* values, const Shape& shape, bool has_gaps) {
  if (has_gaps) return std::min<size_t>(1, shape.axes.size() - 1);
  constexpr size_t kStride = 7 * kBlock;
  std::vector<size_t> copies(shape.axes.size());
  for (size_t start = 0; start + kBlock <= shape.count; start += kStride) {
    for (size_t a = 0; a < copies.size(); ++a) copies[a] += is_copy(values + start, kBlock, shape.axes[a]) ? 1 : 0;
  }
  return std::ranges::max_element(copies) - copies.begin();
}

Predictor fit(const uint32_t* values, const Shape& shape, size_t copied_lag) {
  std::vector<uint32_t> busy;
  for (size_t start = 0; start + kBlock <= shape.count; start += kBlock) {
    if (!is_copy(values + start, kBlock, copied_lag)) busy.push_back(static_cast<uint32_t>(start));
  }
  return {copied_lag, fit_weights(values, shape.lags, busy)};
}

bool encode_by_stencil(uint32_t* values, const Shape& shape, const Mask& mask, size_t most, StreamWriter& out) {
  const size_t copied_axis = choose_copied_axis(values, shape, mask.bits() != nullptr);
  if (mask.bits() != nullptr) {
    simd::hold_gaps(4, reinterpret_cast<uint8_t*>(values), shape.count, mask.bits(), shape.axes[copied_axis]);
  }
  const Predictor predictor = fit(values, shape, shape.axes[copied_axis]);
  out.note(copied_axis);
  for (const int32_t weight : predictor.weights) out.note(zigzag(weight));
  Walk<BinaryEncoder> walk(shape, predictor, mask.bits(), values);
  return encode_blocks(walk, shape.count, most, out);
}

void decode_by_stencil(uint32_t* values, const Shape& shape, const Mask& mask, StreamReader& in) {
  Predictor predictor{shape.axes[in.number(shape.axes.size() - 1)], std::vector<int32_t>(shape.lags.size() - 1)};
  for (int32_t& weight : predictor.weights) weight = unzigzag(static_cast<uint32_t>(in.number(INT32_MAX)));
  Walk<BinaryDecoder> walk(shape, predictor, mask.bits(), values);
  decode_blocks(walk, shape.count, in);
}

// Stored in chunks.
enum Model : uint8_t { kNone = 0, kStencil = 1, kGuided = 2 };
// A smaller result is not worth the search for a spline.
constexpr size_t kLeastToGuide = 600;

void note_model(Model model, const Lags& axes, StreamWriter& out) {
  out.note(model);
  write_axes(axes, out);
}

}  // namespace

bool encode_in_context(const Plane& integers, const Method& method, const Mask& mask, StreamWriter& out) {
  const Shape shape(usable_axes(method.axes, integers.count), integers.count);
  const Padded<uint32_t> values(shape.reach, shape.count);
  const StreamWriter::Mark start = out.mark();
  note_model(kStencil, shape.axes, out);
  if (!narrow(integers, values.data()) || !encode_by_stencil(values.data(), shape, mask, integers.size(), out)) {
    out.drop(start, out.mark());
    out.note(kNone);
    return false;
  }

  const StreamWriter::Mark middle = out.mark();
  const size_t size = middle.total() - start.total();
  std::optional<SplineShape> box = box_of(shape.axes, shape.count);
  if (mask.bits() != nullptr || size < kLeastToGuide || !box || box->size() != method.log_spacings.size()) return true;
  for (size_t a = 0; a < box->size(); ++a) {
    const SplineAxis axis{(*box)[a].length, std::min<int>(method.log_spacings[a], kMostLogSpacing)};
    if (axis.length >= kShortestSpline && axis.log_spacing >= kLeastLogSpacing) (*box)[a] = axis;
  }
  const std::span signed_values(reinterpret_cast<int32_t*>(values.data()), shape.count);
  if (const std::optional<SplineShape> knots = choose_guide(signed_values, *box, size)) {
    note_model(kGuided, shape.axes, out);
    const bool smaller = encode_guided(signed_values, *knots, out) && out.mark().total() - middle.total() < size;
    smaller ? out.drop(start, middle) : out.drop(middle, out.mark());
  }
  return true;
}

bool decode_in_context(const MutablePlane& integers, const Mask& mask, StreamReader& in) {
  const uint64_t model = in.number(kGuided);
  if (model == kNone) return false;
  const Shape shape(read_axes(integers.count, in), integers.count);
  const Padded<uint32_t> values(shape.reach, shape.count);
  if (model == kStencil) {
    decode_by_stencil(values.data(), shape, mask, in);
  } else {
    decode_guided({reinterpret_cast<int32_t*>(values.data()), shape.count}, shape.axes, in);
  }
  const auto* const decoded = reinterpret_cast<const int32_t*>(values.data());
  uint8_t* const out = integers.data;
  if (integers.width == 4) {
    convert_little_endian(values.data(), shape.count);
    std::memcpy(out, decoded, integers.size());
  } else {
    for (size_t i = 0, count = shape.count; i < count; ++i) store<int64_t>(out + 8 * i, decoded[i]);
  }
  return true;
}

}  // namespace hcompress::codecs
