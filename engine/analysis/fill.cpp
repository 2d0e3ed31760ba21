#include "engine/analysis/measures.h"

#include <cmath>

#include "codecs/base/scratch.h"
#include "engine/options/rounding.h"

namespace hcompress::engine {
namespace {

// What an edge costs in a mask.
constexpr double kBitsPerEdge = 5;

// From one level of a coarse grid to the next, a float's bits jump as they do at a fill value. Counted in steps, only a
// value off the grid, or far from the others, is worth a mask.
bool is_ordinary_level(const codecs::Plane& values, double suspect, double step) {
  const double steps = suspect / step;
  const double reach = values.width == 4 ? 0x1p21 : 0x1p50;
  if (std::isnan(steps) || std::abs(steps) > reach || std::abs(steps - std::round(steps)) > 0.01) return false;
  double lowest = INFINITY;
  double highest = -INFINITY;
  for (size_t i = 0; i < values.count; ++i) {
    const double value = float_at(values.data + i * values.width, values.width);
    if (value == suspect) continue;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  const double near = std::max(8 * step, (highest - lowest) / 4);
  return suspect > lowest - near && suspect < highest + near;
}

template <typename T>
std::optional<Fill> find_among(const Sample& sample, const std::optional<codecs::simd::Grid>& grid) {
  using Signed = std::make_signed_t<T>;
  const codecs::Plane plane = sample.values();
  const size_t n = plane.count;
  const size_t run = sample.run_length();
  codecs::Scratch memory(2 * plane.size() + n);
  T* const ordered = memory.as<T>();
  uint8_t* const jumps = memory.data() + plane.size();
  uint8_t* const jump_bins = jumps + plane.size();
  codecs::simd::reorder(sizeof(T), plane.data, n, plane.flip(), memory.data());

  // Fill values are extremes, as NaN is in this order, or else zero.
  const T sign = plane.kind == codecs::Kind::unsigned_integer ? T{1} << (8 * sizeof(T) - 1) : 0;
  auto lowest = static_cast<Signed>(ordered[0] ^ sign);
  Signed highest = lowest;
  for (size_t i = 0; i < n; ++i) {
    lowest = std::min(lowest, static_cast<Signed>(ordered[i] ^ sign));
    highest = std::max(highest, static_cast<Signed>(ordered[i] ^ sign));
  }

  std::optional<Fill> best;
  double best_gain = 0.05 * static_cast<double>(n);
  for (const T suspect : {static_cast<T>(lowest ^ sign), static_cast<T>(highest ^ sign), T{0}}) {
    const auto hits = static_cast<size_t>(std::count(ordered, ordered + n, suspect));
    if (hits < 3) continue;
    codecs::simd::difference(sizeof(T), memory.data(), n, 1, 0, jumps);
    codecs::simd::find_bins(sizeof(T), jumps, n, jump_bins);
    // Jumps between two other values, between the suspect and another, and between two suspects.
    std::array<size_t, 3> count{};
    std::array<size_t, 3> bins{};
    for (size_t start = 0; start < n; start += run) {
      for (size_t i = start + 1; i < start + run; ++i) {
        const size_t kind = (ordered[i] == suspect ? 1 : 0) + (ordered[i - 1] == suspect ? 1 : 0);
        ++count[kind];
        bins[kind] += jump_bins[i];
      }
    }
    // Where the sample shows no edge but does show both sides, there are some, and they are taken to be steep.
    const auto edges = static_cast<double>(std::max<size_t>(1, count[1]));
    const double edge_bits = count[1] > 0 ? static_cast<double>(bins[1]) / 4 : 8.0 * sizeof(T);
    const double usual_bits = static_cast<double>(bins[0]) / 4 / static_cast<double>(std::max<size_t>(1, count[0]));
    // A gap has two edges, of which one would have been an ordinary jump; a predictor over rows meets them again.
    const double gain = 2 * (edge_bits - edges * (usual_bits / 2 + kBitsPerEdge));
    if (gain <= best_gain || hits == n || edge_bits < edges * (usual_bits + 2)) continue;
    T bits = 0;
    codecs::simd::reorder(sizeof(T), reinterpret_cast<const uint8_t*>(&suspect), 1, plane.flip(),
                          reinterpret_cast<uint8_t*>(&bits));
    if (grid && is_ordinary_level(plane, float_at(reinterpret_cast<const uint8_t*>(&bits), sizeof(T)), grid->factor))
      continue;
    best_gain = gain;
    const size_t neighbours = n - n / run;
    best = {bits, static_cast<double>(hits) / static_cast<double>(n), edges / static_cast<double>(neighbours)};
  }
  return best;
}

}  // namespace

std::optional<Fill> find_fill(const Sample& sample, const std::optional<codecs::simd::Grid>& grid) {
  if (sample.run_length() < 2) return std::nullopt;
  return with_unsigned(sample.plane().width, [&]<typename T>(T) { return find_among<T>(sample, grid); });
}

}  // namespace hcompress::engine
