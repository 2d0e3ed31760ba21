#include "engine/analysis/measures.h"

#include "codecs/transforms/spline.h"

namespace hcompress::engine {
namespace {

constexpr size_t kProbes = 200;
constexpr size_t kFewestValues = 8192;

// Lines along one axis.
struct Lines {
  // Calls visit(at) at scattered places, where at(offset) gives the values up to `reach` away, in steps.
  template <typename Visit>
  void probe(size_t reach, const Visit& visit) const {
    for (size_t p = 0; p < kProbes; ++p) {
      const size_t place = scattered(p, kProbes, plane.count);
      const size_t along = place / stride % length;
      const size_t centre = place + (reach + along * (length - 2 * reach) / length - along) * stride;
      visit([&](ptrdiff_t offset) {
        const uint8_t* const value = plane.data + (centre + offset * stride) * plane.width;
        return (plane.width == 4 ? load<float>(value) : load<double>(value)) * per_unit;
      });
    }
  }

  // Noise makes a field step back and forth.
  bool keep_their_direction() const {
    constexpr ptrdiff_t kReach = 4;
    size_t changing = 0;
    size_t wavering = 0;
    probe(kReach, [&](const auto& at) {
      bool rising = false;
      size_t stretches = 0;
      for (ptrdiff_t i = -kReach; i < kReach; ++i) {
        const double change = at(i + 1) - at(i);
        if (change == 0) continue;
        stretches += stretches == 0 || rising != (change > 0) ? 1 : 0;
        rising = change > 0;
      }
      changing += stretches > 0 ? 1 : 0;
      wavering += stretches > 2 ? 1 : 0;
    });
    return 64 * wavering <= changing;
  }

  // Whether a cubic fits values so far apart. Rounding alone gives their fourth differences a mean square of 70 / 12.
  bool are_cubic(ptrdiff_t apart) const {
    constexpr double kMostMeanSquare = 24;
    double squares = 0;
    probe(2 * apart, [&](const auto& at) {
      const double difference = at(-2 * apart) + at(2 * apart) - 4 * (at(-apart) + at(apart)) + 6 * at(0);
      squares += difference * difference;
    });
    return squares <= kMostMeanSquare * kProbes;
  }

  uint8_t log_spacing() const {
    if (!are_cubic(ptrdiff_t{1} << (codecs::kLeastLogSpacing - 1)) || !keep_their_direction()) return 0;
    uint8_t log = codecs::kLeastLogSpacing;
    while (log < codecs::kMostLogSpacing && size_t{4} << log < length && are_cubic(ptrdiff_t{1} << log)) ++log;
    return log;
  }

  const codecs::Plane& plane;
  size_t stride;
  size_t length;
  double per_unit;
};

}  // namespace

Smoothness measure_smoothness(const codecs::Plane& plane, const codecs::Lags& axes, double step) {
  const std::optional<codecs::SplineShape> box = codecs::box_of(axes, plane.count);
  if (!box || plane.count < kFewestValues) return {};
  Smoothness found{std::vector<uint8_t>(axes.size()), true};
  for (size_t a = 0; a < axes.size(); ++a) {
    if ((*box)[a].length < codecs::kShortestSpline) continue;
    found.log_spacings[a] = Lines{plane, axes[a], (*box)[a].length, 1 / step}.log_spacing();
    found.along_all = found.along_all && found.log_spacings[a] > 0;
  }
  return std::ranges::max(found.log_spacings) > 0 ? found : Smoothness{};
}

}  // namespace hcompress::engine
