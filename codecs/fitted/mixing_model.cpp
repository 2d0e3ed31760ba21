#include "codecs/fitted/mixing_model.h"

#include <cmath>

#include "codecs/base/exact_math.h"
#include "codecs/fitted/least_squares.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kRun = 8;
constexpr size_t kMostRuns = 400;
constexpr double kLargestWeight = 1000;
constexpr double kLeastGain = 0.01;  // bits a value

// Steps back along the axes, fastest first.
using Offset = std::array<int8_t, 4>;

// The likeliest to matter come first, and a small plane takes only those.
constexpr auto kImage = std::to_array<Offset>({{1},    {0, 1},  {1, 1}, {-1, 1}, {2},    {0, 2},  {2, 1}, {-2, 1},
                                               {1, 2}, {-1, 2}, {2, 2}, {-2, 2}, {3},    {0, 3},  {3, 1}, {-3, 1},
                                               {1, 3}, {-1, 3}, {4},    {0, 4},  {3, 2}, {-3, 2}, {2, 3}, {-2, 3}});
constexpr auto kVolume = std::to_array<Offset>(
    {{1},          {0, 1},       {0, 0, 1},   {1, 1}, {1, 0, 1}, {0, 1, 1},  {1, 1, 1},  {0, 0, 0, 1}, {1, 0, 0, 1},
     {0, 1, 0, 1}, {0, 0, 1, 1}, {-1, 1},     {2},    {0, 2},    {-1, 0, 1}, {0, -1, 1}, {0, 0, 2},    {2, 1},
     {1, 2},       {-2, 1},      {-1, 2},     {2, 2}, {1, 0, 2}, {0, 1, 2},  {1, 1, 2},  {2, 0, 1},    {0, 2, 1},
     {-1, 1, 1},   {1, -1, 1},   {-1, -1, 1}, {3},    {0, 3},    {2, 1, 1},  {1, 2, 1}});

// Nothing where the offset needs an axis that there is not, or does not lead back within the plane.
std::optional<uint32_t> lag_of(const Offset& offset, const Lags& axes, size_t count) {
  int64_t lag = 0;
  for (size_t a = 0; a < offset.size(); ++a) {
    if (offset[a] != 0 && a >= axes.size()) return std::nullopt;
    if (offset[a] != 0) lag += offset[a] * int64_t{axes[a]};
  }
  return lag > 0 && static_cast<size_t>(lag) <= count * 3 / 4 ? std::optional<uint32_t>(lag) : std::nullopt;
}

void add_lags(std::span<const Offset> offsets, const Lags& axes, size_t count, Lags& lags) {
  for (const Offset& offset : offsets) {
    const std::optional<uint32_t> lag = lag_of(offset, axes, count);
    if (lag && std::ranges::count(lags, *lag) == 0) lags.push_back(*lag);
  }
}

Lags stencil_of(const Lags& axes, size_t count) {
  Lags lags{1};
  if (axes.size() > 1) add_lags(axes.size() == 2 ? std::span<const Offset>(kImage) : kVolume, axes, count, lags);
  for (uint32_t lag = 2; axes.size() == 1 && lag <= 24 && lag < count; ++lag) lags.push_back(lag);
  lags.resize(std::min(lags.size(), 3 + count / 1024));
  return lags;
}

// The places of runs of present values, spread over the part of the plane that every lag reaches back from.
std::vector<size_t> sampled_runs(size_t count, size_t reach, const Mask& mask) {
  const size_t first = std::min(reach, count * 3 / 4);
  const size_t whole = (count - first) / kRun;
  const size_t wanted = std::min(whole, kMostRuns * count / std::max(mask.present(), count / 4 + 1));
  std::vector<size_t> starts;
  for (size_t run = 0; run < wanted; ++run) {
    const size_t start = first + scattered(run, wanted, whole) * kRun;
    if (mask.has(start) && mask.has(start + kRun / 2) && mask.has(start + kRun - 1)) starts.push_back(start);
  }
  return starts;
}

int32_t whole_weight(double weight) {
  return std::abs(weight) < kLargestWeight
             ? static_cast<int32_t>(std::lround(std::ldexp(weight, WeightedSum::kPrecision)))
             : 0;
}

// How long the code of the runs would be, up to a constant.
double cost_of(const WeightedSum& sum, const PaddedIntegers& numbers, std::span<const size_t> runs) {
  double bits = 0;
  for (const size_t start : runs) {
    for (const int32_t& value : std::span(numbers.data() + start, kRun)) {
      auto predicted = static_cast<double>(sum.constant);
      for (const simd::WideTap& tap : sum.taps) predicted += static_cast<double>(tap.weight) * *(&value - tap.lag);
      bits += portable_log2(0.5 + std::abs(std::floor(predicted / (1 << WeightedSum::kPrecision) + 0.5) - value));
    }
  }
  return bits;
}

// The median of the values, or with a `lag`, the value so far back plus the median step.
WeightedSum plain_predictor(const PaddedIntegers& numbers, std::span<const size_t> runs, uint32_t lag) {
  std::vector<int64_t> steps{0};
  for (const size_t start : runs)
    steps.push_back(int64_t{numbers.data()[start]} - (lag > 0 ? *(numbers.data() + start - lag) : 0));
  std::ranges::nth_element(steps, steps.begin() + std::ssize(steps) / 2);
  WeightedSum sum{steps[steps.size() / 2] * (1 << WeightedSum::kPrecision)};
  if (lag > 0) sum.taps.push_back({lag, 1 << WeightedSum::kPrecision});
  return sum;
}

// The inputs are the neighbours' differences from the value before, then that value's from a typical one, and 1.
WeightedSum least_squares_stencil(const PaddedIntegers& numbers, const Lags& lags, std::span<const size_t> runs) {
  const size_t inputs = lags.size() + 1;
  const double typical = runs.empty() ? 0 : numbers.data()[runs[runs.size() / 2]];
  std::vector<double> rows;
  rows.reserve(runs.size() * kRun * (inputs + 1));
  for (const size_t start : runs) {
    for (const int32_t& value : std::span(numbers.data() + start, kRun)) {
      const double before = *(&value - 1);
      for (const uint32_t lag : std::span(lags).subspan(1)) rows.push_back(*(&value - lag) - before);
      rows.insert(rows.end(), {before - typical, 1, value - before});
    }
  }

  // A run counts by the inverse square of its errors, as a code's length does.
  std::vector<double> weights(inputs);
  for (int refit = 0; refit < 3; ++refit) {
    LeastSquares problem(inputs);
    double total = 0;
    for (size_t run = 0; run < runs.size(); run += refit < 2 ? 2 : 1) {
      const double* const first = &rows[run * kRun * (inputs + 1)];
      std::array<double, kRun> errors{};
      double roughness = 0;
      for (size_t r = 0; r < kRun; ++r) {
        const double* const row = first + r * (inputs + 1);
        errors[r] = row[inputs];
        for (size_t k = 0; k < inputs; ++k) errors[r] -= weights[k] * row[k];
        roughness += errors[r] = std::abs(errors[r]);
      }
      roughness = roughness / kRun + 0.25;
      for (size_t r = 0; r < kRun; ++r) {
        const double weight = 1 / (roughness * (roughness + errors[r]));
        problem.add(first + r * (inputs + 1), weight);
        total += weight;
      }
    }
    problem.factor(total * 1e-3);
    weights = problem.solve(inputs);
  }

  WeightedSum sum{.taps = {{1, 1 << WeightedSum::kPrecision}}};
  int64_t first_weight = sum.taps[0].weight;
  for (size_t k = 1; k < lags.size(); ++k) {
    // Under a 500th, a tap is not worth its time.
    const int32_t weight = whole_weight(weights[k - 1]);
    if (std::abs(weight) < 128) continue;
    sum.taps.push_back({lags[k], weight});
    first_weight -= weight;
  }
  const int32_t leak = whole_weight(weights[inputs - 2]);
  sum.taps[0].weight = static_cast<int32_t>(first_weight + leak);
  const double constant = std::abs(weights[inputs - 1]) < 0x1p32 ? weights[inputs - 1] : 0;
  sum.constant = std::llround(std::ldexp(constant, WeightedSum::kPrecision)) - leak * static_cast<int64_t>(typical);
  return sum;
}

}  // namespace

size_t reach_of(const Lags& axes, size_t count) {
  const Neighbourhood around(axes);
  return std::max({std::min<size_t>(count, 4 * size_t{axes.back()} + 32), around.row + 1, around.layer + 1});
}

WeightedSum fit_stencil(const PaddedIntegers& numbers, const Lags& axes, const Mask& mask) {
  const Lags lags = stencil_of(axes, numbers.size());
  const std::vector<size_t> runs = sampled_runs(numbers.size(), std::ranges::max(lags), mask);
  // Counts and indices are mostly predicted exactly, and taps would only spread the rare large errors.
  WeightedSum best = least_squares_stencil(numbers, lags, runs);
  double least = cost_of(best, numbers, runs) + kLeastGain * static_cast<double>(runs.size() * kRun);
  for (const uint32_t lag : {1, 0}) {
    WeightedSum plain = plain_predictor(numbers, runs, lag);
    const double cost = cost_of(plain, numbers, runs);
    if (cost < least) std::tie(best, least) = std::pair(std::move(plain), cost);
  }
  return best;
}

Spread fit_spread(const PaddedIntegers& misses, const float* averages, const Lags& axes, const Mask& mask) {
  // The neighbours of a group share one weight.
  const std::vector<std::vector<Offset>> line{{{1}}, {{2}}, {{3}, {4}}, {{5}, {6}, {7}, {8}}};
  const std::vector<std::vector<Offset>> box{{{1}},
                                             {{2}, {3}},
                                             {{0, 1}},
                                             {{1, 1}, {-1, 1}},
                                             {{0, 2}, {2, 1}, {-2, 1}, {1, 2}, {-1, 2}},
                                             {{0, 0, 1}},
                                             {{1, 0, 1}, {-1, 0, 1}, {0, 1, 1}, {0, -1, 1}},
                                             {{0, 0, 2}},
                                             {{0, 0, 0, 1}}};
  std::vector<Lags> groups;
  size_t reach = 0;
  for (const std::vector<Offset>& offsets : axes.size() == 1 ? line : box) {
    Lags lags;
    add_lags(offsets, axes, misses.size(), lags);
    if (lags.empty()) continue;
    reach = std::max<size_t>(reach, std::ranges::max(lags));
    groups.push_back(std::move(lags));
  }

  // Each row has the groups' mean misses, the running average, 1, and the value's own miss.
  const size_t inputs = groups.size() + 2;
  std::vector<float> rows;
  for (const size_t start : sampled_runs(misses.size(), reach, mask)) {
    for (size_t i = start; i < start + kRun; ++i) {
      // A flat region has contexts of its own, and would say that nothing is certain elsewhere.
      if (misses.data()[i] == 0 && misses.data()[i - 1] == 0 && averages[i] > 2 << kMissBits) continue;
      for (const Lags& lags : groups) {
        float total = 0;
        for (const uint32_t lag : lags) total += static_cast<float>(*(misses.data() + i - lag));
        rows.push_back(total / static_cast<float>(lags.size()));
      }
      rows.insert(rows.end(), {averages[i], 1, static_cast<float>(misses.data()[i])});
    }
  }

  // Multiplicative steps towards the likeliest weights, for misses that fall off exponentially. Rare large ones would
  // outweigh all the others, so a miss counts only up to a few spreads.
  std::vector<float> weights(inputs, 0.7F / static_cast<float>(inputs));
  weights[inputs - 2] = 0.3F;
  for (int round = 0; round < 12; ++round) {
    std::vector<float> wanted(inputs, 1e-3F);
    std::vector<float> given(inputs, 1e-3F);
    for (size_t at = 0; at < rows.size(); at += inputs + 1) {
      const float* const row = &rows[at];
      float spread = 1;
      for (size_t k = 0; k < inputs; ++k) spread += weights[k] * row[k];
      const float inverse = 1 / spread;
      const float excess = std::min(row[inputs], 6 * spread + (2 << kMissBits)) * inverse;
      for (size_t k = 0; k < inputs; ++k) {
        given[k] += row[k] * inverse;
        wanted[k] += row[k] * inverse * excess;
      }
    }
    for (size_t k = 0; k < inputs; ++k) {
      const float step = std::clamp(wanted[k] / given[k], 0.5F, 2.0F);
      weights[k] = std::clamp(weights[k] * step * (round % 2 == 1 ? step * step : 1), 1e-6F, 100.0F);
    }
  }

  Spread spread{{whole_weight(weights[inputs - 1])}, whole_weight(weights[inputs - 2])};
  for (size_t g = 0; g < groups.size(); ++g) {
    if (weights[g] < 0.01F) continue;
    for (const uint32_t lag : groups[g])
      spread.of_misses.taps.push_back({lag, whole_weight(weights[g] / static_cast<double>(groups[g].size())) & ~127});
  }
  return spread;
}

}  // namespace hcompress::codecs
