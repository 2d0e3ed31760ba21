#include "engine/analysis/measures.h"

#include <cmath>
#include <numeric>

#include "codecs/base/exact_math.h"
#include "codecs/base/scratch.h"
#include "codecs/base/sort.h"
#include "codecs/entropy/frequencies.h"
#include "codecs/transforms/transforms.h"

namespace hcompress::engine {
namespace {

using codecs::simd::Grid;

constexpr size_t kMostSorted = 256;
constexpr size_t kFewestForGrid = 6;
// A value may miss its grid point by this many units in the last place, and a step must be several times that.
constexpr double kTolerance = 2;
constexpr double kSmallestStep = 8 * kTolerance;

// Searches sorted, distinct, finite floats for a grid.
template <typename F>
class GridFinder {
 public:
  explicit GridFinder(std::span<const F> values) : values_(values) {}

  // Grids worth scoring, or none.
  std::vector<Grid> find() const {
    std::vector<Grid> grids;
    if (values_.size() < kFewestForGrid) return grids;
    add_decimal(grids);
    if (grids.empty()) add_even(grids);
    return grids;
  }

 private:
  static constexpr double kUlp = std::numeric_limits<F>::epsilon();

  static double rounded(double x) { return std::abs(x) < 0x1p51 ? (x + 0x1.8p52) - 0x1.8p52 : x; }
  double typical() const {
    return std::max(std::abs(values_[values_.size() / 4]), std::abs(values_[values_.size() * 3 / 4]));
  }
  size_t misses_allowed() const { return values_.size() / 16; }

  void add_decimal(std::vector<Grid>& grids) const {
    const double limit = 1 / (typical() * kUlp * kSmallestStep / 4);
    double scale = 1;
    for (int digits = 0; digits <= 22 && scale <= limit; ++digits) {
      size_t misses = 0;
      uint64_t divisor = 0;
      // In a scattered order, so that a wrong scale fails at once.
      for (size_t i = 0; i < values_.size() && misses <= std::min(misses_allowed(), 1 + i / 3); ++i) {
        const double scaled = values_[i * 521 % values_.size()] * scale;
        const double whole = rounded(scaled);
        if (std::abs(scaled - whole) > std::abs(scaled) * kUlp * kTolerance / 2 || std::abs(whole) > 0x1p51) {
          ++misses;
        } else if (divisor != 1) {
          divisor = std::gcd(divisor, static_cast<uint64_t>(std::abs(whole)));
        }
        if (i + 1 < values_.size() || misses > misses_allowed() || divisor == 0) continue;
        const auto multiple = static_cast<double>(divisor);
        grids = {{0, scale / multiple, true}, {0, multiple / scale, false}};
        return;
      }
      scale *= 10;
    }
  }

  // The smallest gap is a first guess at the step, or at a small multiple of it.
  void add_even(std::vector<Grid>& grids) const {
    size_t anchor = 0;
    double gap = INFINITY;
    for (size_t i = 0; i + 1 < values_.size(); ++i) {
      const double next = double{values_[i + 1]} - values_[i];
      if (next < gap && next > kSmallestStep * kUlp * std::max<double>(typical(), std::abs(values_[i]))) {
        gap = next;
        anchor = i;
      }
    }
    for (int parts = 1; parts <= 3 && grids.empty() && std::isfinite(gap); ++parts) refine(anchor, gap / parts, grids);
  }

  // Works outwards from the anchor: each value that fits makes the step more exact, and so the next one's place known.
  void refine(size_t anchor, double step, std::vector<Grid>& grids) const {
    const double origin = values_[anchor];
    const double noise = kTolerance * kUlp * std::max(typical(), std::abs(origin));
    double reach = 1;
    size_t misses = 0;
    for (size_t below = anchor, above = anchor + 1; below > 0 || above < values_.size();) {
      const bool down = above == values_.size() || (below > 0 && origin - values_[below - 1] < values_[above] - origin);
      const double value = down ? values_[--below] : values_[above++];
      const double steps = rounded((value - origin) / step);
      const double slack = std::max(noise, kTolerance * kUlp * std::abs(value)) * (1 + std::abs(steps) / reach);
      if (slack > step / 3 || std::abs(value - origin - steps * step) > slack) {
        if (++misses > std::min(misses_allowed(), 2 + (above - below) / 4)) return;
      } else if (std::abs(steps) > reach) {
        reach = std::abs(steps);
        step = (value - origin) / steps;
      }
    }
    grids.push_back({origin, step, false});
    // If zero is on the grid too, the largest value gives the step to the last bit or two.
    const double largest = std::max(std::abs(values_[misses]), std::abs(values_[values_.size() - 1 - misses]));
    const auto exact = static_cast<F>(largest / std::max(1.0, rounded(largest / step)));
    for (const F factor : {exact, std::nextafter(exact, F{0}), std::nextafter(exact, F{INFINITY})}) {
      grids.push_back({0, factor, false});
    }
  }

  std::span<const F> values_;
};

// Keeps the grid whose corrections cost least.
void score_grids(const std::vector<Grid>& grids, const codecs::Plane& values, Levels& levels) {
  codecs::Scratch memory(2 * values.size() + values.count);
  uint8_t* const corrections = memory.data() + values.size();
  uint8_t* const bins = corrections + values.size();
  for (const Grid& grid : grids) {
    if (!codecs::is_usable(grid, values.width)) continue;
    codecs::simd::split_steps(values.width, values.data, values.count, grid, memory.data(), corrections);
    codecs::simd::find_bins(values.width, corrections, values.count, bins);
    codecs::Histogram counts{};
    size_t extra = 0;
    for (size_t i = 0; i < values.count; ++i) {
      ++counts[bins[i]];
      extra += codecs::simd::extra_bits_of(bins[i]);
    }
    const double bits =
        (codecs::entropy_of(counts).bits + static_cast<double>(extra)) / static_cast<double>(values.count);
    if (levels.grid && bits >= levels.correction_bits) continue;
    levels.grid = grid;
    levels.correction_bits = bits;
    if (bits == 0) return;
  }
}

// Where every level is in use, no gap between sorted, distinct values is more common than one of a single step.
template <typename F>
double steps_apart(std::span<const F> values, double step) {
  if (values.size() < kFewestForGrid) return 1;
  double least = INFINITY;
  int ones_over_twos = 0;
  for (size_t i = 1; i < values.size(); ++i) {
    const double gap = std::round((double{values[i]} - values[i - 1]) / step);
    least = std::min(least, gap);
    ones_over_twos += (gap == 1 ? 1 : 0) - (gap == 2 ? 1 : 0);
  }
  return std::clamp(least, ones_over_twos < 0 ? 1.5 : 1, 0x1p50);
}

template <typename T>
Levels measure(const Sample& sample, std::optional<uint64_t> fill, const std::optional<Grid>& known) {
  using Key = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  const codecs::Plane plane = sample.values();
  std::array<Key, kMostSorted> keys;
  size_t count = 0;
  T any = 0;
  // Pairs of neighbours, which are the likeliest to be one step apart.
  const size_t stride =
      std::max<size_t>(2, 2 * plane.count / std::clamp<size_t>(plane.count / 2, 32, kMostSorted - 32));
  for (size_t i = 0; i < plane.count; ++i)
    any |= load<T>(plane.data + i * sizeof(T)) == fill ? 0 : load<T>(plane.data + i * sizeof(T));
  for (size_t pair = 0; pair + 1 < plane.count && count + 2 <= keys.size(); pair += stride) {
    for (const size_t i : {pair, pair + 1}) {
      const T value = load<T>(plane.data + i * sizeof(T));
      const auto signed_value = static_cast<std::make_signed_t<T>>(value);
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers
      keys[count] = static_cast<std::make_signed_t<T>>(signed_value < 0 ? value ^ plane.flip() : value);
      count += value == fill ? 0 : 1;
    }
  }
  codecs::sort_ascending(keys.data(), count);
  count = std::unique(keys.begin(), keys.begin() + count) - keys.begin();

  Levels levels;
  levels.low_zeros = any == 0 ? 0 : std::countr_zero(any);
  levels.sampled = count;
  std::array<uint16_t, 65> gaps_by_length{};
  size_t total_length = 0;
  for (size_t i = 1; i < count; ++i) {
    const size_t length = std::bit_width(static_cast<uint64_t>(keys[i]) - static_cast<uint64_t>(keys[i - 1]));
    ++gaps_by_length[length];
    total_length += length;
  }
  if (count > 1) {
    levels.mean_gap_bits = static_cast<double>(total_length) / static_cast<double>(count - 1) - 0.5;
    // The last place of a float changes with its size, so there the very smallest gap says too little.
    size_t length = 0;
    for (size_t seen = 0; seen <= (plane.kind == codecs::Kind::floating ? count / 8 : 0);)
      seen += gaps_by_length[++length];
    levels.small_gap_bits = length == 1 ? 0 : static_cast<double>(length) - 0.5;
  }
  if constexpr (sizeof(T) >= 4) {
    using F = std::conditional_t<sizeof(T) == 4, float, double>;
    if (plane.kind != codecs::Kind::floating) return levels;
    std::array<F, kMostSorted> floats;
    size_t finite = 0;
    for (size_t i = 0; i < count; ++i) {
      floats[finite] = std::bit_cast<F>(static_cast<T>(keys[i] < 0 ? keys[i] ^ plane.flip() : keys[i]));
      finite += std::isfinite(floats[finite]) ? 1 : 0;
    }
    if (known) {
      levels.steps_apart = steps_apart<F>({floats.data(), finite}, known->factor);
      if (finite == 0) levels.grid = known;
    }
    const std::vector<Grid> grids = known ? std::vector{*known} : GridFinder<F>({floats.data(), finite}).find();
    if (!grids.empty() && finite > 0)
      score_grids(grids, {plane, reinterpret_cast<const uint8_t*>(floats.data()), finite}, levels);
  }
  return levels;
}

}  // namespace

Levels measure_levels(const Sample& sample, std::optional<uint64_t> fill, const std::optional<Grid>& known) {
  return with_unsigned(sample.plane().width, [&]<typename T>(T) { return measure<T>(sample, fill, known); });
}

}  // namespace hcompress::engine
