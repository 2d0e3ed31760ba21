#include "codecs/fitted/mixing.h"

#include "codecs/entropy/adaptive_symbols.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kBlock = simd::kStencilBlock;
constexpr int kPrecision = WeightedSum::kPrecision;
constexpr int64_t kHalf = int64_t{1} << (kPrecision - 1);

// A weighted sum at one place after another. Taps that reach beyond the block, or all where the values are known, are
// summed for a whole block at once.
template <bool kKnown>
class RunningTaps {
 public:
  RunningTaps(const WeightedSum& sum, const int32_t* values) : values_(values), constant_(sum.constant) {
    for (const simd::WideTap& tap : sum.taps) {
      if (!kKnown && tap.lag == 1) {
        first_weight_ += tap.weight;
      } else {
        (kKnown || tap.lag >= kBlock ? far_ : near_).push_back(tap);
      }
    }
  }

  void start_block(size_t start) { simd::sum_block(values_ + start, far_, sums_.data()); }

  // `before` is the value at i - 1, which the caller has in a register.
  [[gnu::always_inline]] int64_t at(size_t i, int32_t before) const {
    uint64_t sum = sums_[i % kBlock] + constant_;
    if constexpr (!kKnown) {
      for (const simd::WideTap& tap : near_)
        sum += static_cast<uint64_t>(int64_t{tap.weight} * *(values_ + i - tap.lag));
      sum += first_weight_ * static_cast<uint64_t>(before);
    }
    return static_cast<int64_t>(sum);
  }

 private:
  const int32_t* values_;
  uint64_t constant_;
  uint64_t first_weight_ = 0;
  std::vector<simd::WideTap> far_;
  std::vector<simd::WideTap> near_;
  std::array<uint64_t, kBlock> sums_{};
};

int32_t wrapped(int64_t value) { return static_cast<int32_t>(value); }

// One lane for each predictor.
using Lanes = float __attribute__((vector_size(16)));
using WholeLanes = int32_t __attribute__((vector_size(16)));

// Weighs the predictors by the inverse of their errors nearby.
class Mixer {
 public:
  explicit Mixer(const Neighbourhood& around)
      : row_(around.row), last_slot_(std::bit_ceil(around.row + 4) - 1), memory_((last_slot_ + 1) * sizeof(Lanes)) {
    std::ranges::fill(memory_.bytes(), 0);
  }

  // All are differences from the value before.
  [[gnu::always_inline]] float mix(size_t i, Lanes guesses) {
    guesses_ = guesses;
    const Lanes above = errors(i - row_);
    const Lanes nearby =
        ((errors(i - row_ - 1) + errors(i - row_ + 1)) + (errors(i - 2) + kFloor)) + (above + above) + (last_ + last_);
    Lanes weights = 65536.0F / nearby;
    weights *= weights;
    weights *= weights;
    const float share = 1 / ((weights[0] + weights[2]) + (weights[1] + weights[3]));
    const Lanes parts = weights * guesses;
    return ((parts[0] + parts[2]) + (parts[1] + parts[3])) * share;
  }

  [[gnu::always_inline]] void learn(size_t i, int32_t difference) {
    last_ = std::bit_cast<Lanes>(std::bit_cast<WholeLanes>(guesses_ - static_cast<float>(difference)) & INT32_MAX);
    remember(i);
  }

  // An absent value has the errors of the one before.
  [[gnu::always_inline]] void remember(size_t i) { std::memcpy(slot(i), &last_, sizeof last_); }

 private:
  static constexpr Lanes kFloor{0.5F, 1.0F, 1.0F, 1.0F};

  uint8_t* slot(size_t i) { return memory_.data() + (i & last_slot_) * sizeof(Lanes); }
  Lanes errors(size_t i) {
    Lanes found;
    std::memcpy(&found, slot(i), sizeof found);
    return found;
  }

  size_t row_;
  size_t last_slot_;
  Scratch memory_;
  Lanes guesses_{};
  Lanes last_{};
};

// Seen in a mirror where need be, the exact prediction lies `fraction` above the rounded one.
struct Guess {
  int32_t value;
  int32_t mirror;     // all ones or none
  uint32_t fraction;  // in 65536ths
  uint32_t situation;

  static constexpr uint32_t kSituations = 16;
  // Three neighbours are equal, and so is the prediction.
  static constexpr uint32_t kFlat = 3;

  int32_t residual_of(int32_t actual) const {
    return wrapped((int64_t{wrapped(int64_t{actual} - value)} ^ mirror) - mirror);
  }
  int32_t actual_of(int32_t residual) const { return wrapped(value + ((int64_t{residual} ^ mirror) - mirror)); }
  int32_t miss_of(int32_t residual) const {
    const int64_t miss = std::abs(int64_t{residual} * (1 << kMissBits) - (fraction >> (kPrecision - kMissBits)));
    return static_cast<int32_t>(std::min<int64_t>(miss, INT32_MAX));
  }
};

template <bool kKnown, bool kMixes>
class Predictor {
 public:
  Predictor(const WeightedSum& stencil, const Neighbourhood& around, const int32_t* values)
      : stencil_(stencil, values), mixer_(around), around_(around), values_(values) {}

  void start_block(size_t start) { stencil_.start_block(start); }

  [[gnu::always_inline]] Guess guess(size_t i, int32_t before) {
    const int32_t* const here = values_ + i;
    const int32_t above = *(here - around_.row);
    const int32_t corner = *(here - around_.row - 1);
    // From here on, as a difference from the value before.
    auto exact = static_cast<int64_t>(static_cast<uint64_t>(stencil_.at(i, before)) -
                                      (static_cast<uint64_t>(before) << kPrecision));
    if constexpr (kMixes) {
      const int32_t rise = wrapped(int64_t{above} - before);
      const int32_t slope = around_.layer > 0 ? wrapped(int64_t{*(here - around_.layer)} - *(here - around_.layer - 1))
                                              : wrapped(int64_t{above} - corner);
      const Lanes guesses{static_cast<float>(exact) * 0x1p-16F, 0, static_cast<float>(rise), static_cast<float>(slope)};
      exact = static_cast<int64_t>(mixer_.mix(i, guesses) * 0x1p15F) << 1;
    }
    const auto raised = static_cast<int64_t>(static_cast<uint64_t>(exact) + kHalf);
    const int32_t value = wrapped(before + (raised >> kPrecision));
    const auto offset = static_cast<int32_t>((raised & (2 * kHalf - 1)) - kHalf);
    const auto fraction = static_cast<uint32_t>(offset ^ offset >> 31);
    const uint32_t agreeing = uint32_t{before == value} + (above == value) + (corner == value);
    return {value, offset >> 31, fraction, (fraction >> (kPrecision - 3)) * 4 + agreeing};
  }

  [[gnu::always_inline]] void learn(size_t i, int32_t before, int32_t actual) {
    if constexpr (kMixes) mixer_.learn(i, wrapped(int64_t{actual} - before));
  }
  void skip(size_t i) {
    if constexpr (kMixes) mixer_.remember(i);
  }

 private:
  RunningTaps<kKnown> stencil_;
  Mixer mixer_;
  Neighbourhood around_;
  const int32_t* values_;
};

// The mean miss over a wide window: it decays along the row, and takes in that of the row above, a little further on.
class RunningAverage {
 public:
  RunningAverage(const Neighbourhood& around, size_t count)
      : lag_(around.row > 2 * kAhead ? around.row - kAhead : around.row), memory_((lag_ + count) * sizeof(float)) {
    std::fill_n(memory_.as<float>(), lag_, 0.0F);
  }

  [[gnu::always_inline]] float before(size_t i) { return (last_ + memory_.as<float>()[i]) * 0.5F; }
  // The constant keeps it from decaying to a denormal, which is slow.
  [[gnu::always_inline]] void learn(size_t i, float average, int32_t miss) {
    memory_.as<float>()[lag_ + i] = last_ = average * (1 - kRate) + (static_cast<float>(miss) * kRate + 0x1p-20F);
  }

 private:
  static constexpr size_t kAhead = 4;
  static constexpr float kRate = 0x1p-5F;

  size_t lag_;
  Scratch memory_;
  float last_ = 0;
};

// A residual is zigzagged and shifted right by how large it is expected to be. What is left is a symbol and raw bits.
class ResidualCode {
 public:
  struct Context {
    SymbolOdds* odds;
    uint32_t shift;
  };

  // `spread` is in 65536ths of a miss.
  [[gnu::always_inline]] Context context(float spread, uint32_t situation) {
    // Half-octaves, from a quarter of a miss.
    constexpr int kLeast = 2 * (127 + kPrecision - 2);
    const auto level =
        static_cast<uint32_t>(std::clamp((std::bit_cast<int32_t>(spread) >> 22) - kLeast, 0, kLevels - 1));
    if (level < kSmallLevels) return {&odds_[level * Guess::kSituations + situation], 0};
    if (situation == Guess::kFlat) return {&odds_[kFlatContexts + level], 0};
    return {&odds_[kLargeContexts + level], level / 2 - (kMissBits + 2)};
  }

  [[gnu::always_inline]] void put(SymbolEncoder& coder, Context context, int32_t residual) {
    const uint32_t folded = zigzag(wrapped(-int64_t{residual}));
    const uint32_t high = folded >> context.shift;
    size_t symbol = kSymbolOf[std::min<uint32_t>(high, kFirstOf[kLong])];
    coder.put(*context.odds, symbol);
    uint32_t first = kFirstOf[symbol];
    uint32_t bits = kBitsOf[symbol];
    if (symbol == kLong) [[unlikely]] {
      symbol = std::min<size_t>(std::bit_width(high - kLongOffset) - 1 - kLeastLongBits, kLong);
      coder.put(long_odds_[context.shift > 0 ? 1 : 0], symbol);
      std::tie(first, bits) = long_range(symbol, context.shift);
    }
    coder.put_bits(folded - (first << context.shift), bits + context.shift);
  }

  [[gnu::always_inline]] int32_t take(SymbolDecoder& coder, Context context) {
    const size_t symbol = coder.take(*context.odds);
    uint32_t first = kFirstOf[symbol];
    uint32_t bits = kBitsOf[symbol];
    if (symbol == kLong) [[unlikely]] {
      std::tie(first, bits) = long_range(coder.take(long_odds_[context.shift > 0 ? 1 : 0]), context.shift);
    }
    const auto folded = static_cast<uint32_t>((first << context.shift) + coder.take_bits(bits + context.shift));
    return wrapped(-int64_t{unzigzag(folded)});
  }

 private:
  static constexpr int kLevels = 66;
  // Below a spread of 2, it matters where between two integers the prediction lies.
  static constexpr uint32_t kSmallLevels = 2 * (kMissBits + 2 + 1);
  static constexpr size_t kLargeContexts = size_t{kSmallLevels} * Guess::kSituations;
  static constexpr size_t kFlatContexts = kLargeContexts + kLevels;

  static constexpr size_t kLong = 15;
  static constexpr std::array<uint8_t, 16> kFirstOf{0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40, 72, 136};
  static constexpr std::array<uint8_t, 16> kBitsOf{0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 0};
  static constexpr auto kSymbolOf = [] {
    std::array<uint8_t, kFirstOf[kLong] + 1> symbols{};
    for (uint8_t symbol = 0; symbol <= kLong; ++symbol)
      std::fill(symbols.begin() + kFirstOf[symbol], symbols.end(), symbol);
    return symbols;
  }();
  static constexpr uint32_t kLeastLongBits = 7;
  static constexpr uint32_t kLongOffset = kFirstOf[kLong] - (1U << kLeastLongBits);

  // A second symbol gives the length of a long one, and the last of those leaves all 32 bits raw.
  static std::pair<uint32_t, uint32_t> long_range(size_t symbol, uint32_t shift) {
    if (symbol == kLong) return {0, 32 - shift};
    return {(1U << (kLeastLongBits + symbol)) + kLongOffset, kLeastLongBits + symbol};
  }

  std::vector<SymbolOdds> odds_{kFlatContexts + kLevels};
  std::array<SymbolOdds, 2> long_odds_{};
};

float spread_of(int64_t of_misses, float average, float average_weight) {
  return static_cast<float>(of_misses) + average * average_weight;
}

// What an absent value stands for, to its neighbours.
int32_t stand_in(const int32_t* here, size_t row) { return wrapped((int64_t{here[-1]} + *(here - row)) >> 1); }

struct Residuals {
  Residuals(size_t reach, size_t count) : values(0, count), misses(reach, count), situations(count) {}

  PaddedIntegers values;
  PaddedIntegers misses;
  Scratch situations;
};

// `begin` is a multiple of the block.
template <bool kMixes>
void find_residuals(const int32_t* values, size_t begin, size_t end, const WeightedSum& stencil,
                    const Neighbourhood& around, const Mask& mask, Residuals& found) {
  Predictor<true, kMixes> predictor(stencil, around, values);
  int32_t* __restrict const residuals = found.values.data();
  int32_t* __restrict const misses = found.misses.data();
  uint8_t* __restrict const situations = found.situations.data();
  const bool has_gaps = mask.bits() != nullptr;
  for (size_t i = begin; i < end; ++i) {
    if (i % kBlock == 0) predictor.start_block(i);
    if (has_gaps && !mask.has(i)) {
      predictor.skip(i);
      misses[i] = stand_in(misses + i, around.row);
      continue;
    }
    const Guess guess = predictor.guess(i, values[i - 1]);
    predictor.learn(i, values[i - 1], values[i]);
    residuals[i] = guess.residual_of(values[i]);
    misses[i] = guess.miss_of(residuals[i]);
    situations[i] = static_cast<uint8_t>(guess.situation);
  }
}

// Whether mixing shortens the code of a few stretches by enough to pay for its time.
bool mixing_pays(const PaddedIntegers& numbers, const WeightedSum& stencil, const Neighbourhood& around,
                 const Mask& mask, Residuals& found) {
  constexpr size_t kStretches = 8;
  const size_t blocks = numbers.size() / kBlock;
  const size_t warming = (around.row + kBlock) / kBlock;
  const size_t length = std::min(blocks, warming + std::max<size_t>(16, blocks / (12 * kStretches)));
  std::array<int64_t, 2> costs{};
  for (size_t stretch = 0; stretch < kStretches; ++stretch) {
    const size_t begin = (blocks - length) * (2 * stretch + 1) / (2 * kStretches) * kBlock;
    const size_t end = begin + length * kBlock;
    std::fill(found.misses.data() + begin - std::min(begin, around.row), found.misses.data() + begin, 0);
    for (const bool mixes : {false, true}) {
      (mixes ? find_residuals<true> : find_residuals<false>)(numbers.data(), begin, end, stencil, around, mask, found);
      for (size_t i = begin + std::min(warming, length / 2) * kBlock; i < end; i += 4) {
        const int32_t* const misses = found.misses.data() + i;
        const int64_t total = int64_t{misses[0]} + misses[1] + misses[2] + misses[3];
        // A float's bits are nearly its logarithm.
        costs[mixes ? 1 : 0] += std::bit_cast<int32_t>(static_cast<float>(total + 12)) - std::bit_cast<int32_t>(12.0F);
      }
    }
  }
  return costs[1] < costs[0] - costs[0] / 500;
}

// Among counts and indices, a hot pixel or the start of a new row says nothing of the values after it. Returns the
// limit.
int32_t limit_misses(const PaddedIntegers& misses) {
  std::array<size_t, 32> by_length{};
  for (const int32_t miss : std::span(misses.data(), misses.size()))
    ++by_length[std::bit_width(static_cast<uint32_t>(miss))];
  if (2 * by_length[0] < misses.size()) return INT32_MAX;
  size_t median = 1;
  for (size_t seen = by_length[1]; 2 * seen < misses.size() - by_length[0];) seen += by_length[++median];
  const auto limit = static_cast<int32_t>(std::min<int64_t>(int64_t{2} << median, INT32_MAX));
  for (int32_t& miss : std::span(misses.data(), misses.size())) miss = std::min(miss, limit);
  return limit;
}

void write(const WeightedSum& sum, StreamWriter& out) {
  out.note(static_cast<uint64_t>(sum.constant) << 1 ^ static_cast<uint64_t>(sum.constant >> 63));
  out.note(sum.taps.size());
  for (const simd::WideTap& tap : sum.taps) {
    out.note(tap.lag);
    out.note(zigzag(tap.weight));
  }
}

WeightedSum read_sum(size_t reach, StreamReader& in) {
  const uint64_t folded = in.number();
  WeightedSum sum{static_cast<int64_t>(folded >> 1 ^ (0 - (folded & 1)))};
  sum.taps.resize(in.number(WeightedSum::kMostTaps));
  for (simd::WideTap& tap : sum.taps) {
    tap = {static_cast<uint32_t>(in.number(reach)), unzigzag(static_cast<uint32_t>(in.number(UINT32_MAX)))};
    require_intact(tap.lag > 0, "a predictor has a lag of zero");
  }
  return sum;
}

template <bool kMixes>
void decode_values(const PaddedIntegers& numbers, size_t reach, const Neighbourhood& around, const Mask& mask,
                   StreamReader& in) {
  const size_t count = numbers.size();
  int32_t* const values = numbers.data();
  const PaddedIntegers all_misses(reach, count);
  int32_t* const misses = all_misses.data();
  Predictor<false, kMixes> predictor(read_sum(reach, in), around, values);
  RunningTaps<false> spread(read_sum(reach, in), misses);
  const auto average_weight = static_cast<float>(in.number(INT32_MAX));
  const auto most_miss = static_cast<int32_t>(INT32_MAX - in.number(INT32_MAX));
  const ByteView coded = in.view_raw();
  SymbolDecoder coder(coded, in.view_raw());
  RunningAverage averages(around, count);
  ResidualCode code;
  const bool has_gaps = mask.bits() != nullptr;
  int32_t before = 0;
  int32_t miss = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i % kBlock == 0) {
      predictor.start_block(i);
      spread.start_block(i);
    }
    const float average = averages.before(i);
    if (has_gaps && !mask.has(i)) {
      predictor.skip(i);
      before = stand_in(values + i, around.row);
      miss = stand_in(misses + i, around.row);
    } else {
      const Guess guess = predictor.guess(i, before);
      const int32_t residual =
          code.take(coder, code.context(spread_of(spread.at(i, miss), average, average_weight), guess.situation));
      const int32_t actual = guess.actual_of(residual);
      predictor.learn(i, before, actual);
      before = actual;
      miss = std::min(guess.miss_of(residual), most_miss);
    }
    values[i] = before;
    misses[i] = miss;
    averages.learn(i, average, miss);
  }
  require_intact(coder.at_end(), "its residuals and their code disagree");
}

}  // namespace

void encode_mixing(const PaddedIntegers& numbers, const Lags& axes, const Mask& mask, StreamWriter& out) {
  const size_t count = numbers.size();
  const Neighbourhood around(axes);
  const bool has_gaps = mask.bits() != nullptr;
  for (size_t i = 0; has_gaps && i < count; ++i) {
    if (!mask.has(i)) numbers.data()[i] = stand_in(numbers.data() + i, around.row);
  }
  const WeightedSum stencil = fit_stencil(numbers, axes, mask);
  Residuals found(reach_of(axes, count), count);
  const bool mixes = mixing_pays(numbers, stencil, around, mask, found);
  (mixes ? find_residuals<true> : find_residuals<false>)(numbers.data(), 0, count, stencil, around, mask, found);

  const int32_t most_miss = stencil.taps.size() > 1 || has_gaps ? INT32_MAX : limit_misses(found.misses);
  const int32_t* const misses = found.misses.data();
  Scratch average_memory(count * sizeof(float));
  auto* const averages = average_memory.as<float>();
  RunningAverage running(around, count);
  for (size_t i = 0; i < count; ++i) running.learn(i, averages[i] = running.before(i), misses[i]);
  const Spread spread = fit_spread(found.misses, averages, axes, mask);
  out.note(mixes ? 1 : 0);
  write(stencil, out);
  write(spread.of_misses, out);
  out.note(spread.of_average);
  out.note(INT32_MAX - most_miss);

  RunningTaps<true> of_misses(spread.of_misses, misses);
  const auto average_weight = static_cast<float>(spread.of_average);
  SymbolEncoder coder(2 * count, 4 * count);
  ResidualCode code;
  const int32_t* const residuals = found.values.data();
  const uint8_t* const situations = found.situations.data();
  for (size_t i = 0; i < count; ++i) {
    if (i % kBlock == 0) of_misses.start_block(i);
    if (has_gaps && !mask.has(i)) continue;
    code.put(coder, code.context(spread_of(of_misses.at(i, 0), averages[i], average_weight), situations[i]),
             residuals[i]);
  }
  out.add_raw(coder.most_coded_size(), [&](uint8_t* to) { return coder.code_symbols(to); });
  out.add_raw(coder.raw_bits());
}

void decode_mixing(const PaddedIntegers& numbers, const Lags& axes, const Mask& mask, StreamReader& in) {
  const auto decode = in.number(1) == 1 ? decode_values<true> : decode_values<false>;
  decode(numbers, reach_of(axes, numbers.size()), Neighbourhood(axes), mask, in);
}

}  // namespace hcompress::codecs
