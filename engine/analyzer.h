// The input analyzer: measures a sample of one plane, and finds each transform's parameters.
#pragma once

#include "codecs/plane.h"
#include "codecs/recipe.h"
#include "engine/analysis/byte_statistics.h"
#include "engine/analysis/fill.h"
#include "engine/analysis/levels.h"
#include "engine/analysis/repetition.h"
#include "engine/analysis/residuals.h"
#include "engine/features.h"

namespace hcompress::engine {

// It keeps no reference to the plane. The results depend on the arguments alone.
class Analysis {
 public:
  // `axes` holds the distance, in values, between neighbours along each axis.
  Analysis(const codecs::Plane& plane, std::span<const uint32_t> axes);

  size_t size() const { return count_ * type_.width; }
  bool is_constant() const { return constant_; }
  // Whether the data has what the transform is made for.
  bool suits(codecs::Transform transform) const;
  Features features(codecs::Transform transform, codecs::CodecId codec) const;
  codecs::Method method(codecs::Transform transform, const codecs::Coder& coder) const;

 private:
  void measure_numbers(const Sample& sample, std::span<const uint32_t> axes);
  // The share of the raw size that is left, and the share that passes through the coder.
  std::pair<double, double> size_and_work(codecs::Transform transform, codecs::CodecId codec) const;

  codecs::ValueType type_;
  size_t count_;
  bool constant_;
  ByteStatistics bytes_;
  Repetition repetition_;
  std::optional<Fill> fill_;
  Levels levels_;
  codecs::Lags lags_;
  codecs::Lags packing_lags_;
  bool narrows_ = false;
  // Bits for each value, masks and corrections included.
  ResidualCost lorenzo_;
  ResidualCost narrow_;
  ResidualCost masked_;
  ResidualCost step_;
  double dictionary_bits_ = 0;
  double repeat_bits_ = 0;
  Features common_{};
};

}  // namespace hcompress::engine
