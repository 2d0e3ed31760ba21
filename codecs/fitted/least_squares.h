// Weighted least squares, in a fixed order: a library's choice of kernel would make the result depend on the CPU.
#pragma once

#include <span>
#include <vector>

namespace hcompress::codecs {

class LeastSquares {
 public:
  explicit LeastSquares(size_t unknowns) : size_(unknowns + 1), products_(size_ * size_) {}

  // `row` has an input for each unknown, and then the wanted result.
  void add(const double* row, double weight);
  // Ends the adding. `noise` is the weighted sum of squares of an error in every input, which keeps the weights of
  // those that say little near zero.
  void factor(double noise);

  // Each of these uses only the first `inputs`.
  std::vector<double> solve(size_t inputs) const;
  double squared_error(size_t inputs) const;

 private:
  size_t size_;
  std::vector<double>
      products_;  // the upper triangle, by rows; then that of its factor, with the pivots on the diagonal
};

}  // namespace hcompress::codecs
