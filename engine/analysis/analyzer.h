// The input analyzer: measures a sample of one plane, and finds each transform's parameters.
#pragma once

#include "codecs/streams/recipe.h"
#include "codecs/values/plane.h"
#include "engine/analysis/feature_vector.h"
#include "engine/analysis/measures.h"
#include "engine/analysis/residuals.h"

namespace hcompress::engine {

// It keeps no reference to the plane. The results depend on the arguments alone.
class Analysis {
 public:
  // `axes` holds the distance, in values, between neighbours along each axis.
  // Unless `thorough`, it seeks repeats in a part of the plane only, and fits no taps.
  // `grid` is one that the values were rounded to.
  Analysis(const codecs::Plane& plane, std::span<const uint32_t> axes, bool thorough,
           const std::optional<codecs::simd::Grid>& grid);

  size_t width() const { return type_.width; }
  size_t size() const { return count_ * type_.width; }
  bool is_constant() const { return constant_; }
  // Whether nearly all values lie on the grid that they were rounded to.
  bool is_on_grid() const;
  bool is_smooth() const { return smoothness_.along_all; }
  // The factor by which fitted taps beat the Lorenzo predictor on a signal, whose one axis the sample measures well.
  std::optional<double> gain_of_fitting_a_signal() const;
  // About what bitshuffle with lz4 leaves of the plane.
  double share_in_bit_planes() const { return bytes_.bit_planes; }
  // Whether a matcher may find something after some transform, and whether it will in the byte columns.
  bool has_repeats() const;
  bool has_repeated_sequences() const;
  // Whether some values of noisy floats end in zero bits, and others do not.
  bool has_shifting_zeros() const { return narrows_ && levels_.low_zeros == 0 && narrow_.entropy > raw_bits() / 2; }
  // Whether the data has what the transform is made for.
  bool suits(codecs::Transform transform) const;
  // Not so, unless they repeat, for wide numbers left as they are or for a heavy codec: only an error of
  // prediction could favour those.
  bool is_promising(codecs::Transform transform, codecs::CodecId codec) const;
  Features features(codecs::Transform transform, codecs::CodecId codec) const;
  codecs::Method method(codecs::Transform transform, const codecs::Coder& coder) const;

 private:
  // Shares of the raw size.
  struct Outlook {
    double size;
    double busy;         // what passes through the coder
    double matched = 1;  // the factor in `size` for repeated sequences
  };

  void measure_numbers(const Sample& sample, std::span<const uint32_t> axes,
                       const std::optional<codecs::simd::Grid>& grid);
  void price_dictionary(ResidualProbe& probe, std::optional<double> step_bits);
  void price_repeats();
  double raw_bits() const { return 8 * static_cast<double>(type_.width); }
  double changing() const;
  bool values_make_matches() const;
  bool prefers_steps() const;
  double unfitted_bits() const;
  double fitted_bits() const;
  bool may_gain_by_fitting() const;
  Outlook byte_outlook(codecs::Transform transform, codecs::CodecId codec) const;
  double share_of_ramps(codecs::CodecId codec) const;
  Outlook number_outlook(codecs::Transform transform, codecs::CodecId codec) const;

  codecs::ValueType type_;
  size_t count_;
  bool constant_;
  bool rounded_;
  codecs::Lags axes_;
  ByteStatistics bytes_;
  Repetition repetition_;
  std::optional<Fill> fill_;
  Levels levels_;
  Smoothness smoothness_;
  codecs::Lags lags_;
  codecs::Lags packing_lags_;
  bool narrows_ = false;
  // Bits for each value, masks and corrections included.
  ResidualCost lorenzo_;
  ResidualCost narrow_;
  ResidualCost masked_;
  ResidualCost step_;
  double fitting_gain_ = 0;
  std::optional<double> dictionary_bits_;
  std::optional<double> repeat_bits_;
  double unmatched_ = 1;  // what is left of the byte columns once repeated sequences are free
  Features common_{};
};

}  // namespace hcompress::engine
