#include "codecs/transforms/context.h"

#include <cmath>
#include <numeric>

namespace hcompress::codecs {
namespace {

constexpr size_t kMostSamples = 1200;
constexpr size_t kFewestSamples = 100;
constexpr int kRefits = 3;
// Keeps a neighbour of which the sample says little at a weight of zero.
constexpr double kRidge = 1;
// Beyond this, the weighted sums would overflow anyway.
constexpr float kLargestDifference = 1 << 22;
constexpr double kLargestWeight = 64;

// The neighbours' differences, then zeros, and last the value's own.
constexpr size_t kRowSize = 20;
using Row = std::array<float, kRowSize>;
using Equations = std::array<Row, kRowSize - 1>;

struct Sample {
  Row row{};
  float largest = 0;
};

std::vector<Sample> take_samples(const uint32_t* values, const Lags& lags, std::span<const uint32_t> blocks) {
  const size_t wanted =
      std::min(blocks.size() * simd::kStencilBlock, std::clamp(blocks.size(), kFewestSamples, kMostSamples));
  std::vector<Sample> samples;
  samples.reserve(wanted);
  for (size_t s = 0; s < wanted; ++s) {
    const size_t place = (s + 1) * 0x9E3779B97F4A7C15 >> 32;
    const uint32_t* const at = values + blocks[s * blocks.size() / wanted] + place % simd::kStencilBlock;
    const auto difference = [at](size_t lag) { return static_cast<float>(static_cast<int32_t>(*(at - lag) - at[-1])); };
    Sample sample;
    for (size_t j = 1; j < lags.size(); ++j) {
      sample.row.at(j - 1) = difference(lags[j]);
      sample.largest = std::max(sample.largest, std::abs(sample.row[j - 1]));
    }
    sample.row.back() = difference(0);
    if (sample.largest > 0 && sample.largest < kLargestDifference) samples.push_back(sample);
  }
  return samples;
}

// Gauss-Jordan elimination, in a fixed order: a library's choice of kernel would make the result depend on the CPU.
Row solve(const Equations& equations, size_t unknowns) {
  std::array<std::array<double, kRowSize>, kRowSize - 1> rows{};
  for (size_t a = 0; a < unknowns; ++a) {
    std::ranges::copy(equations[a], rows[a].begin());
    rows[a][a] += kRidge + rows[a][a] * 1e-6;
  }
  for (size_t a = 0; a < unknowns; ++a) {
    for (size_t b = 0; b < unknowns; ++b) {
      const double factor = b == a ? 0 : rows[b][a] / rows[a][a];
      for (size_t c = a; c < kRowSize; ++c) rows[b][c] -= factor * rows[a][c];
    }
  }
  Row weights{};
  for (size_t a = 0; a < unknowns; ++a) {
    const double weight = rows[a].back() / rows[a][a];
    weights[a] = std::abs(weight) < kLargestWeight ? static_cast<float>(weight) : 0;
  }
  return weights;
}

}  // namespace

Lags stencil_lags(std::span<const uint32_t> axes, size_t count) {
  Lags lags{1};
  const auto add = [&](uint64_t lag) {
    if (lag > 0 && lag <= count && std::ranges::count(lags, lag) == 0) lags.push_back(static_cast<uint32_t>(lag));
  };
  for (size_t a = 0; a < axes.size(); ++a) {
    const uint64_t axis = axes[a];
    add(axis);
    for (const uint32_t faster : axes.first(a)) add(axis + faster);
    if (a == 3) break;
    for (const uint32_t faster : axes.first(a)) add(axis - faster);
    add(2 * axis);
  }
  const uint64_t row = axes.size() > 1 ? axes[1] : 0;
  if (axes.size() == 1) std::ranges::for_each(std::array{3, 4, 5, 6}, add);
  if (axes.size() == 2)
    std::ranges::for_each(std::array<uint64_t, 5>{3, row + 2, row - 2, 2 * row + 1, 2 * row - 1}, add);
  if (axes.size() > 2) add(axes[2] + row + 1);
  return lags;
}

// Least squares, reweighted so that edges and the ends of rows, which are few but far off, count for little.
std::vector<int32_t> fit_weights(const uint32_t* values, const Lags& lags, std::span<const uint32_t> blocks) {
  const std::vector<Sample> samples = take_samples(values, lags, blocks);
  const size_t unknowns = lags.size() - 1;
  Row weights{};
  for (int refit = 0; refit < kRefits; ++refit) {
    Equations equations{};
    for (const auto& [row, largest] : samples) {
      const float miss = row.back() - std::inner_product(row.begin(), row.begin() + unknowns, weights.begin(), 0.0F);
      const float trust = 1 / ((0.5F + std::abs(miss)) * (1 + largest));
      for (size_t a = 0; a < unknowns; ++a) {
        const float factor = trust * row[a];
        for (size_t b = 0; b < kRowSize; ++b) equations[a][b] += factor * row[b];
      }
    }
    weights = solve(equations, unknowns);
  }
  std::vector<int32_t> whole(unknowns);
  for (size_t a = 0; a < unknowns; ++a) whole[a] = static_cast<int32_t>(std::lround(weights[a] * (1 << kWeightBits)));
  return whole;
}

}  // namespace hcompress::codecs
