#include "codecs/transforms/spline.h"

#include <array>

namespace hcompress::codecs {
namespace {

constexpr size_t kOrder = 4;
// Ties down the outermost coefficients, of which the values say little.
constexpr double kStiffness = 0.01;

// The weights of four successive coefficients, for each place between two knots.
std::vector<std::array<float, kOrder>> basis_of(const SplineAxis& axis) {
  std::vector<std::array<float, kOrder>> basis(size_t{1} << axis.log_spacing);
  for (size_t place = 0; place < basis.size(); ++place) {
    const double t = static_cast<double>(place) / static_cast<double>(basis.size());
    const double u = 1 - t;
    basis[place] = {static_cast<float>(u * u * u / 6), static_cast<float>((4 - 3 * t * t * (1 + u)) / 6),
                    static_cast<float>((4 - 3 * u * u * (1 + t)) / 6), static_cast<float>(t * t * t / 6)};
  }
  return basis;
}

// The normal equations as L D L^T. Entry d of row j is L[j][j - d], but entry 0 is D[j].
std::vector<std::array<double, kOrder>> factorise(const SplineAxis& axis) {
  const auto basis = basis_of(axis);
  std::vector<std::array<double, kOrder>> band(axis.coefficients());
  const auto add = [&band](size_t first, const auto& weights, double scale) {
    for (size_t a = 0; a < kOrder; ++a) {
      for (size_t b = 0; b <= a; ++b) band[first + a][a - b] += scale * weights[a] * weights[b];
    }
  };
  // Every whole interval between knots adds the same.
  const size_t whole = axis.length >> axis.log_spacing;
  for (const auto& weights : basis) add(0, weights, whole > 0 ? 1 : 0);
  const std::vector interval(band.begin(), band.begin() + kOrder);
  for (size_t at = kOrder; at < whole * kOrder; ++at) {
    for (size_t d = 0; d < kOrder; ++d) band[at / kOrder + at % kOrder][d] += interval[at % kOrder][d];
  }
  for (const auto& weights : std::span(basis).first(axis.length % basis.size())) add(whole, weights, 1);
  for (size_t j = 0; j + kOrder <= band.size(); ++j) add(j, std::array{-1, 3, -3, 1}, kStiffness);
  for (size_t j = 0; j < band.size(); ++j) {
    const size_t reach = std::min(j, kOrder - 1);
    for (size_t d = reach + 1; d-- > 0;) {
      for (size_t e = d + 1; e <= reach; ++e) band[j][d] -= band[j][e] * band[j - d][e - d] * band[j - e][0];
      if (d > 0) band[j][d] /= band[j - d][0];
    }
  }
  return band;
}

void add_multiple(float* __restrict to, const float* __restrict from, float factor, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

// Along one axis, the numbers are `boxes` runs of rows of `row` each. `kRow` is 1 for the fastest axis, else 0.
template <size_t kRow>
void fit_along(const SplineAxis& axis, size_t boxes, size_t given_row, const float* values, float* out) {
  const size_t row = kRow > 0 ? kRow : given_row;
  const auto basis = basis_of(axis);
  const auto band = factorise(axis);
  const size_t count = band.size();
  std::fill_n(out, boxes * count * row, 0.0F);
  for (size_t box = 0; box < boxes; ++box, out += count * row) {
    for (size_t start = 0; start < axis.length; start += basis.size()) {
      float* const first = out + (start >> axis.log_spacing) * row;
      std::array<float, kOrder> sums{};  // for rows of one, which are then summed in registers
      for (const auto& weights : std::span(basis).first(std::min(basis.size(), axis.length - start))) {
        for (size_t a = 0; a < kOrder; ++a)
          add_multiple(kRow == 1 ? &sums[a] : first + a * row, values, weights[a], row);
        values += row;
      }
      if (kRow == 1) add_multiple(first, sums.data(), 1, kOrder);
    }
    for (size_t j = 0; j < count; ++j) {
      for (size_t d = 1; d <= std::min(j, kOrder - 1); ++d) {
        add_multiple(out + j * row, out + (j - d) * row, static_cast<float>(-band[j][d]), row);
      }
    }
    for (size_t j = count; j-- > 0;) {
      const auto scale = static_cast<float>(1 / band[j][0]);
      for (float& value : std::span(out + j * row, row)) value *= scale;
      for (size_t d = 1; d < std::min(count - j, kOrder); ++d) {
        add_multiple(out + j * row, out + (j + d) * row, static_cast<float>(-band[j + d][d]), row);
      }
    }
  }
}

template <size_t kRow>
void evaluate_along(const SplineAxis& axis, size_t boxes, size_t given_row, const float* coefficients,
                    float* __restrict out) {
  const size_t row = kRow > 0 ? kRow : given_row;
  const auto basis = basis_of(axis);
  for (size_t box = 0; box < boxes; ++box, coefficients += axis.coefficients() * row) {
    for (size_t i = 0; i < axis.length; ++i, out += row) {
      const auto [a, b, c, d] = basis[i & (basis.size() - 1)];
      const float* const from = coefficients + (i >> axis.log_spacing) * row;
      for (size_t x = 0; x < row; ++x)
        out[x] = (a * from[x] + b * from[x + row]) + (c * from[x + 2 * row] + d * from[x + 3 * row]);
    }
  }
}

// The slower axes hold coefficients and the faster ones values, so the work on many numbers is on whole rows.
void convert_axis(const SplineShape& shape, size_t index, bool fits, Buffer& numbers) {
  const SplineAxis& axis = shape[index];
  if (axis.log_spacing == 0) return;
  size_t row = 1;
  size_t boxes = 1;
  for (size_t a = 0; a < index; ++a) row *= shape[a].length;
  for (size_t a = index + 1; a < shape.size(); ++a) boxes *= shape[a].coefficients();
  Scratch result(boxes * (fits ? axis.coefficients() : axis.length) * row * sizeof(float));
  constexpr std::array kConversions{evaluate_along<0>, evaluate_along<1>, fit_along<0>, fit_along<1>};
  kConversions[(fits ? 2 : 0) + (row == 1 ? 1 : 0)](axis, boxes, row, reinterpret_cast<const float*>(numbers.data()),
                                                    result.as<float>());
  std::swap(numbers, result.buffer());
}

}  // namespace

std::optional<SplineShape> box_of(std::span<const uint32_t> axes, size_t count) {
  SplineShape shape;
  for (size_t a = 0; a < axes.size(); ++a) {
    const size_t next = a + 1 < axes.size() ? axes[a + 1] : count;
    if (next % axes[a] != 0) return std::nullopt;
    shape.push_back({next / axes[a]});
  }
  return shape;
}

size_t coefficient_count(const SplineShape& shape) {
  size_t count = 1;
  for (const SplineAxis& axis : shape) count *= axis.coefficients();
  return count;
}

void fit_spline(const SplineShape& shape, Buffer& numbers) {
  for (size_t index = shape.size(); index-- > 0;) convert_axis(shape, index, true, numbers);
}

void evaluate_spline(const SplineShape& shape, Buffer& numbers) {
  for (size_t index = 0; index < shape.size(); ++index) convert_axis(shape, index, false, numbers);
}

}  // namespace hcompress::codecs
