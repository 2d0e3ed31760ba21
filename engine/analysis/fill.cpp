#include "engine/analysis/fill.h"

#include "codecs/scratch.h"
#include "codecs/simd/kernels.h"

namespace hcompress::engine {
namespace {

// What an edge costs in a mask.
constexpr double kBitsPerEdge = 5;

template <typename T>
std::optional<Fill> find_among(const Sample& sample) {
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
    best_gain = gain;
    T bits = 0;
    codecs::simd::reorder(sizeof(T), reinterpret_cast<const uint8_t*>(&suspect), 1, plane.flip(),
                          reinterpret_cast<uint8_t*>(&bits));
    const size_t neighbours = n - n / run;
    best = {bits, static_cast<double>(hits) / static_cast<double>(n), edges / static_cast<double>(neighbours)};
  }
  return best;
}

}  // namespace

std::optional<Fill> find_fill(const Sample& sample) {
  if (sample.run_length() < 2) return std::nullopt;
  return with_unsigned(sample.plane().width, [&]<typename T>(T) { return find_among<T>(sample); });
}

}  // namespace hcompress::engine
