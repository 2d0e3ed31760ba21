#include "codecs/fitted/cascade.h"

#include <cmath>

#include "codecs/base/exact_math.h"
#include "codecs/fitted/least_squares.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kMostStages = 4;
constexpr size_t kMostTapsOfSeveral = 8;
// Of lines that are decoded side by side, and so have to stay in the cache.
constexpr size_t kLongestShortLine = 4096;
// Neighbouring samples share their weight, which follows how rough the data is there.
constexpr size_t kRun = 8;
constexpr double kLargestWeight = 500;
constexpr double kBitsOfAWeight = 20;

void apply(bool adds, const PaddedIntegers& numbers, const simd::Stage& stage) {
  const bool side_by_side = stage.stride < simd::kLinesAtOnce;
  Scratch work(side_by_side ? 2 * simd::kLinesAtOnce * stage.stride * stage.length * sizeof(int32_t) : 0);
  simd::apply_stage(adds, numbers.data(), numbers.size(), stage, work.as<int32_t>());
}

// Rows of values along one axis, nearest first and the predicted one last, in runs of neighbours.
class AxisSample {
 public:
  // The values are those after a difference at each of `others`, which stand for the stages still to come.
  AxisSample(const PaddedIntegers& numbers, const simd::Stage& axis, size_t taps, std::span<const uint32_t> others,
             size_t runs)
      : taps_(taps) {
    std::vector<std::pair<size_t, uint32_t>> corners{{0, 1}};
    for (const uint32_t lag : others) {
      for (size_t c = 0, before = corners.size(); c < before; ++c)
        corners.emplace_back(corners[c].first + lag, 0 - corners[c].second);
    }
    const size_t line = size_t{axis.stride} * axis.length;
    const size_t reach = taps * axis.stride;
    rows_.reserve(runs * kRun * (taps + 1));
    for (size_t run = 0; run < runs; ++run) {
      const size_t place = scattered(run, runs, numbers.size());
      const size_t line_start = place - place % line;
      const size_t usable = std::min(line, numbers.size() - line_start);
      if (usable <= reach) continue;
      const size_t offset = reach + place % line * (usable - reach) / usable;
      if (line_start + offset < reach + corners.back().first) continue;
      add_run(numbers.data() + line_start + offset, std::min(kRun, usable - offset), axis.stride, corners);
    }
  }

  size_t size() const { return rows_.size() / (taps_ + 1); }

  // A run counts by the inverse square of the errors that `weights` leave in it, as a code's length does.
  LeastSquares fit(std::span<const double> weights, double floor) const {
    LeastSquares problem(taps_);
    double total = 0;
    std::array<double, kRun> errors{};
    for (size_t run = 0, first = 0; run < ends_.size(); first = ends_[run++]) {
      const double* const rows = &rows_[first * (taps_ + 1)];
      const size_t length = ends_[run] - first;
      double roughness = 0;
      for (size_t r = 0; r < length; ++r) {
        double error = rows[r * (taps_ + 1) + taps_];
        for (size_t tap = 0; tap < weights.size(); ++tap) error -= weights[tap] * rows[r * (taps_ + 1) + tap];
        roughness += errors[r] = std::abs(error);
      }
      if (roughness == 0) continue;
      roughness = roughness / static_cast<double>(length) + floor;
      for (size_t r = 0; r < length; ++r) {
        const double weight = 1 / (roughness * (roughness + errors[r]));
        problem.add(rows + r * (taps_ + 1), weight);
        total += weight;
      }
    }
    problem.factor(total * 1e-3);
    return problem;
  }

  // The logarithm of how much larger the numbers are than the errors of `weights`.
  int range_bits(std::span<const double> weights) const {
    double errors = 0;
    for (size_t r = 0; r < size(); r += kRun) {
      double error = rows_[r * (taps_ + 1) + taps_];
      for (size_t tap = 0; tap < weights.size(); ++tap) error -= weights[tap] * rows_[r * (taps_ + 1) + tap];
      errors += portable_log2(1 + std::abs(error));
    }
    const size_t runs = (size() + kRun - 1) / kRun;
    return static_cast<int>(portable_log2(1 + largest_) - errors / static_cast<double>(runs));
  }

 private:
  void add_run(const int32_t* first, size_t length, size_t stride,
               std::span<const std::pair<size_t, uint32_t>> corners) {
    const size_t start = rows_.size();
    rows_.resize(start + length * (taps_ + 1));
    for (size_t tap = 0; tap <= taps_; ++tap) {
      std::array<uint32_t, kRun> sums{};
      for (const auto& [lag, sign] : corners) {
        const int32_t* const from = first - tap * stride - lag;
        for (size_t r = 0; r < kRun; ++r) sums[r] += sign == 1 ? from[r] : 0 - static_cast<uint32_t>(from[r]);
      }
      for (size_t r = 0; r < length; ++r)
        rows_[start + r * (taps_ + 1) + (tap + taps_) % (taps_ + 1)] = static_cast<int32_t>(sums[r]);
    }
    largest_ = std::max(largest_, std::abs(static_cast<double>(*first)));
    ends_.push_back(size());
  }

  size_t taps_;
  std::vector<double> rows_;
  std::vector<size_t> ends_;
  double largest_ = 0;
};

size_t best_order(const LeastSquares& problem, size_t taps, double price) {
  size_t best = 0;
  double least = INFINITY;
  for (size_t order = 0; order <= taps; ++order) {
    const double bits = portable_log2(problem.squared_error(order)) / 2 + price * static_cast<double>(order);
    if (bits < least) std::tie(best, least) = std::pair(order, bits);
  }
  return best;
}

// What rounding takes from one weight goes to the next, which keeps their sum.
std::vector<int32_t> whole_weights(const std::vector<double>& weights, int precision) {
  std::vector<int32_t> whole;
  whole.reserve(weights.size());
  double carried = 0;
  for (const double weight : weights) {
    carried += std::abs(weight) < kLargestWeight ? std::ldexp(weight, precision) : 0;
    whole.push_back(static_cast<int32_t>(std::lround(carried)));
    carried -= whole.back();
  }
  return whole;
}

// Gives the stage its predictors, or none.
void fit_stage(const PaddedIntegers& numbers, std::span<const uint32_t> others, const Fitting& fitting,
               size_t most_taps, simd::Stage& stage) {
  const size_t taps = std::min<size_t>({most_taps, kMostTaps, (stage.length + 1) / 3});
  const size_t runs = std::clamp<size_t>(numbers.size() / 256, 1, fitting.runs);
  const AxisSample sample(numbers, stage, taps, others, runs);
  if (taps == 0 || sample.size() < 4 * taps) return;
  const LeastSquares rough = sample.fit(std::array{1.0}, 1);
  const LeastSquares problem = sample.fit(rough.solve(taps), 0.5);
  const double price = fitting.tap_price + 1.5 / static_cast<double>(sample.size()) +
                       4 * kBitsOfAWeight / static_cast<double>(numbers.size());
  const size_t order = best_order(problem, taps, price);
  if (order == 0) return;
  stage.precision = std::clamp(sample.range_bits(problem.solve(order)) + 5, 6, 22);
  // The start of a line matters where lines are short.
  for (size_t shorter = 1; shorter < order; shorter += stage.length < 200 && shorter < 8 ? 1 : shorter)
    stage.predictors.push_back(whole_weights(problem.solve(shorter), stage.precision));
  stage.predictors.push_back(whole_weights(problem.solve(order), stage.precision));
}

// Lines that are decoded side by side are cut short enough for the cache, and for there to be enough of them.
uint32_t line_length(size_t stride, size_t length, size_t count) {
  if (stride >= simd::kLinesAtOnce) return length;
  const size_t longest = std::clamp<size_t>(count / simd::kLinesAtOnce, 512, kLongestShortLine) / stride;
  if (length <= longest) return length;
  const size_t batches = (count / stride + simd::kLinesAtOnce * longest - 1) / (simd::kLinesAtOnce * longest);
  return std::clamp((count / stride + batches * simd::kLinesAtOnce - 1) / (batches * simd::kLinesAtOnce), longest / 2,
                    longest);
}

void write(const simd::Stage& stage, StreamWriter& out) {
  out.note(stage.stride);
  out.note(stage.length);
  out.note(stage.precision);
  out.note(stage.predictors.size());
  for (const std::vector<int32_t>& weights : stage.predictors) {
    out.note(weights.size());
    for (const int32_t weight : weights) out.note(zigzag(weight));
  }
}

}  // namespace

void encode_cascade(const PaddedIntegers& numbers, const Lags& axes, const Lags& lags, const Fitting& fitting,
                    StreamWriter& out) {
  const size_t count = numbers.size();
  for (size_t a = std::min(axes.size(), kMostStages); a-- > 0 && fitting.most_taps > 0;) {
    const size_t length = ((a + 1 < axes.size() ? axes[a + 1] : count) + axes[a] - 1) / axes[a];
    simd::Stage stage{axes[a], line_length(axes[a], length, count)};
    Lags others;
    std::ranges::copy_if(std::span(axes).first(a), std::back_inserter(others),
                         [&](uint32_t faster) { return std::ranges::count(lags, faster) > 0; });
    // With several axes, more taps would only amplify the noise of rounding.
    fit_stage(numbers, others, fitting,
              axes.size() > 1 ? std::min(fitting.most_taps, kMostTapsOfSeveral) : fitting.most_taps, stage);
    if (stage.predictors.empty()) continue;
    write(stage, out);
    apply(false, numbers, stage);
  }
  out.note(0);
}

Cascade::Cascade(size_t count, StreamReader& in) {
  while (const uint64_t stride = in.number(count)) {
    const bool side_by_side = stride < simd::kLinesAtOnce;
    simd::Stage stage{static_cast<uint32_t>(stride),
                      static_cast<uint32_t>(in.number(side_by_side ? kLongestShortLine / stride : count)),
                      static_cast<int>(in.number(31))};
    stage.predictors.resize(in.number(kMostTaps));
    size_t taps = 0;
    for (std::vector<int32_t>& weights : stage.predictors) {
      weights.resize(in.number(kMostTaps));
      require_intact(weights.size() > std::exchange(taps, weights.size()), "its predictors are out of order");
      for (int32_t& weight : weights) weight = unzigzag(static_cast<uint32_t>(in.number(UINT32_MAX)));
    }
    require_intact(stage.length > taps && stages_.size() < kMostStages, "it has an invalid stage of prediction");
    stages_.push_back(std::move(stage));
  }
}

void Cascade::add_predictions(const PaddedIntegers& residuals) const {
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) apply(true, residuals, *stage);
}

}  // namespace hcompress::codecs
