#include "engine/analysis/measures.h"

#include <cmath>

#include "codecs/base/exact_math.h"
#include "codecs/fitted/least_squares.h"

namespace hcompress::engine {
namespace {

constexpr size_t kRun = 8;
// Of what a run's own scale would save, which the coder's few tables get only in part.
constexpr double kShareOfScaleGain = 0.7;

template <typename T, size_t kTaps>
class Probe {
 public:
  Probe(const codecs::Plane& plane, const codecs::Lags& lags) : plane_(plane), lags_(lags) {}

  double gain_along(size_t axis, size_t line) {
    take_runs(axis, line);
    if (runs_.size() < kRuns / 2) return 0;
    codecs::LeastSquares problem(kTaps);
    for (const Run& run : runs_) {
      for (size_t r = 0; r < kRun; ++r)
        problem.add(run.rows[r].data(), 1 / (run.roughness * (run.roughness + std::abs(run.errors[r]))));
    }
    problem.factor(0);
    const std::vector<double> weights = problem.solve(kTaps);
    double gain = 0;
    for (const Run& run : runs_) {
      double roughness = kFloor;
      for (const auto& row : run.rows) {
        double error = row[kTaps];
        for (size_t tap = 0; tap < kTaps; ++tap) error -= weights[tap] * row[tap];
        roughness += std::abs(error) / kRun;
      }
      gain -= codecs::portable_log2(std::clamp(roughness / run.roughness, 0x1p-16, 4.0));
    }
    // A fit flatters itself on its own sample.
    return (gain - 1.5 * kTaps / kRun) / static_cast<double>(runs_.size());
  }

  // In units of the last place, residuals of like size differ as the values' exponents do. This is for the last runs.
  double gain_of_one_scale() const {
    double gain = 0;
    for (size_t k = 0; k < runs_.size(); ++k) {
      double in_places = 0;
      double log_values = 0;
      for (size_t r = 0; r < kRun; ++r) {
        const double value = std::max(std::abs(at(starts_[k] + r)), runs_[k].roughness * 0x1p-8);
        in_places += (std::abs(runs_[k].errors[r]) + runs_[k].roughness * 0x1p-8) / value / kRun;
        log_values += codecs::portable_log2(value) / kRun;
      }
      gain += codecs::portable_log2(in_places / runs_[k].roughness) + log_values;
    }
    return runs_.empty() ? 0 : kShareOfScaleGain * gain / static_cast<double>(runs_.size());
  }

 private:
  static constexpr size_t kRuns = 5 * kTaps;
  static constexpr size_t kRowSize = kTaps + 1;

  // Values along one axis, after differences along the others, and the errors of the Lorenzo predictor there.
  struct Run {
    std::array<std::array<double, kRowSize>, kRun> rows;  // nearest first, and the predicted one last
    std::array<double, kRun> errors;
    double roughness;
  };

  static constexpr double kFloor = std::is_integral_v<T> ? 0.3 : 0;

  double at(size_t index) const { return static_cast<double>(load<T>(plane_.data + index * sizeof(T))); }

  void take_runs(size_t axis, size_t line) {
    std::vector<std::pair<size_t, double>> corners{{0, 1}};
    for (size_t l = 0; l < lags_.size() && corners.size() < 4; ++l) {
      if (lags_[l] == axis || (l > 0 && lags_[l] == lags_[l - 1])) continue;
      for (size_t c = 0, before = corners.size(); c < before; ++c)
        corners.emplace_back(corners[c].first + lags_[l], -corners[c].second);
    }
    const size_t order = std::min<size_t>(std::ranges::count(lags_, axis), kTaps);
    const size_t reach = kTaps * axis;
    runs_.clear();
    starts_.clear();
    for (size_t k = 0; k < kRuns && line >= 2 * reach + kRun; ++k) {
      const size_t place = scattered(k, kRuns, plane_.count);
      const size_t start = place - place % line + reach + place % line * (line - reach - kRun) / line;
      if (start >= reach + corners.back().first && start + kRun <= plane_.count) take_run(start, axis, order, corners);
    }
  }

  void take_run(size_t start, size_t axis, size_t order, std::span<const std::pair<size_t, double>> corners) {
    std::array<std::array<double, kRun>, kRowSize> by_tap{};
    for (size_t tap = 0; tap < kRowSize; ++tap) {
      for (const auto& [lag, sign] : corners) {
        for (size_t r = 0; r < kRun; ++r) by_tap[tap][r] += sign * at(start + r - tap * axis - lag);
      }
    }
    Run run{};
    for (size_t r = 0; r < kRun; ++r) {
      std::array<double, kRowSize> differences{};
      for (size_t tap = 0; tap < kRowSize; ++tap)
        differences[tap] = run.rows[r][(tap + kTaps) % kRowSize] = by_tap[tap][r];
      for (size_t round = 0; round < order; ++round) {
        for (size_t tap = 0; tap < kTaps; ++tap) differences[tap] -= differences[tap + 1];
      }
      run.errors[r] = differences[0];
      run.roughness += std::abs(differences[0]) / kRun;
    }
    // This leaves out NaN too, and what would overflow when squared.
    const auto is_moderate = [](const auto& tap) {
      return std::ranges::all_of(tap, [](double x) { return std::abs(x) < 1e60; });
    };
    if (!(run.roughness > 1e-60) || !std::ranges::all_of(by_tap, is_moderate)) return;
    run.roughness += kFloor;
    runs_.push_back(run);
    starts_.push_back(start);
  }

  const codecs::Plane& plane_;
  const codecs::Lags& lags_;
  std::vector<Run> runs_;
  std::vector<size_t> starts_;
};

template <typename T, size_t kTaps>
double measure_with(const codecs::Plane& plane, const codecs::Lags& axes, const codecs::Lags& lags, bool on_grid) {
  Probe<T, kTaps> probe(plane, lags);
  double gain = 0;
  double scale_gain = 0;
  for (size_t a = axes.size(); a-- > 0;) {
    // One that a difference does not suit may still carry a wave, but the slower ones seldom do.
    if (a > 1 && std::ranges::count(lags, axes[a]) == 0) continue;
    gain += std::max(0.0, probe.gain_along(axes[a], a + 1 < axes.size() ? axes[a + 1] : plane.count));
    if (std::is_floating_point_v<T> && !on_grid && !lags.empty() && axes[a] == lags.back())
      scale_gain = probe.gain_of_one_scale();
  }
  return gain + scale_gain;
}

// A signal's gain often lies in its later taps, and with a single axis there is time for them.
template <typename T>
double measure(const codecs::Plane& plane, const codecs::Lags& axes, const codecs::Lags& lags, bool on_grid) {
  return (axes.size() == 1 ? measure_with<T, 8> : measure_with<T, 4>)(plane, axes, lags, on_grid);
}

}  // namespace

double measure_fitting_gain(const codecs::Plane& plane, const codecs::Lags& axes, const codecs::Lags& lags,
                            bool on_grid) {
  if (plane.is_wide_float()) return (plane.width == 4 ? measure<float> : measure<double>)(plane, axes, lags, on_grid);
  return with_unsigned(plane.width, [&]<typename T>(T) {
    const bool is_signed = plane.kind == codecs::Kind::signed_integer;
    return (is_signed ? measure<std::make_signed_t<T>> : measure<T>)(plane, axes, lags, on_grid);
  });
}

}  // namespace hcompress::engine
