#include "codecs/fitted/least_squares.h"

#include <algorithm>

namespace hcompress::codecs {

void LeastSquares::add(const double* __restrict row, double weight) {
  const size_t size = size_;
  for (size_t a = 0; a < size; ++a) {
    double* __restrict const products = &products_[a * size];
    const double factor = weight * row[a];
    for (size_t b = a & ~size_t{1}; b < size; ++b) products[b] += factor * row[b];
  }
}

void LeastSquares::factor(double noise) {
  // Rounding could otherwise leave a pivot at or below zero.
  constexpr double kLeastPivot = 1e-13;
  std::vector<double> floors(size_);
  for (size_t a = 0; a < size_; ++a) {
    floors[a] = noise + kLeastPivot * products_[a * size_ + a] + 1e-100;
    products_[a * size_ + a] += floors[a];
  }
  for (size_t a = 0; a < size_; ++a) {
    double* const pivot_row = &products_[a * size_];
    pivot_row[a] = std::max(pivot_row[a], floors[a]);
    for (size_t b = a + 1; b < size_; ++b) {
      const double share = pivot_row[b] / pivot_row[a];
      for (size_t c = b; c < size_; ++c) products_[b * size_ + c] -= share * pivot_row[c];
    }
  }
}

std::vector<double> LeastSquares::solve(size_t inputs) const {
  std::vector<double> weights(inputs);
  for (size_t a = inputs; a-- > 0;) {
    const double* const row = &products_[a * size_];
    double rest = row[size_ - 1];
    for (size_t b = a + 1; b < inputs; ++b) rest -= row[b] * weights[b];
    weights[a] = rest / row[a];
  }
  return weights;
}

double LeastSquares::squared_error(size_t inputs) const {
  double error = products_.back();
  for (size_t a = size_ - 1; a-- > inputs;) {
    const double* const row = &products_[a * size_];
    error += row[size_ - 1] * row[size_ - 1] / row[a];
  }
  return error;
}

}  // namespace hcompress::codecs
