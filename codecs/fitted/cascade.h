// Prediction with a few fitted taps along each axis in turn. The stages multiply, so that eight taps on three axes
// reach as many values as a stencil of 729 would.
#pragma once

#include "codecs/fitted/whole_numbers.h"

namespace hcompress::codecs {

inline constexpr size_t kMostTaps = 32;

// Replaces the numbers by their residuals, and writes the stages. `axes` rise from 1. `lags` are those of a Lorenzo
// predictor that suits the numbers, and so say along which axes there will be something to predict.
void encode_cascade(const PaddedIntegers& numbers, const Lags& axes, const Lags& lags, const Fitting& fitting,
                    StreamWriter& out);

class Cascade {
 public:
  Cascade(size_t count, StreamReader& in);
  bool empty() const { return stages_.empty(); }
  void add_predictions(const PaddedIntegers& residuals) const;

 private:
  std::vector<simd::Stage> stages_;
};

}  // namespace hcompress::codecs
