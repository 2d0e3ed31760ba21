// Tries Lorenzo predictors on a sample.
#pragma once

#include <optional>

#include "codecs/base/scratch.h"
#include "codecs/streams/recipe.h"
#include "engine/analysis/sample.h"

namespace hcompress::engine {

// Bits for each value that is present.
struct ResidualCost {
  double entropy = 0;  // with an entropy coder
  double packed = 0;   // with bit packing
};

// The sample's values as the integers that a transform would predict.
struct Mapping {
  std::optional<uint64_t> fill{};
  int low_zeros = 0;
  std::optional<codecs::simd::Grid> grid{};
};

class ResidualProbe {
 public:
  ResidualProbe(const Sample& sample, const Mapping& mapping);

  // Adds one of the `axes` (their lags) at a time, for as long as that pays. Finds the best lags for an entropy coder
  // and for bit packing, and returns what each costs.
  ResidualCost search(std::span<const uint32_t> axes, codecs::Lags& for_entropy, codecs::Lags& for_packing);
  ResidualCost cost(const codecs::Lags& lags);
  // With the low zero bits that each run shares shifted out; nothing where few runs have any.
  std::optional<ResidualCost> narrowed_cost(const codecs::Lags& lags);
  // As if only every 2^bits-th integer could occur.
  ResidualCost coarsened_cost(const codecs::Lags& lags, int bits);

 private:
  size_t mapped(size_t lag);
  void find_residuals(std::span<const uint32_t> lags, size_t earlier, uint8_t* out, uint8_t* spare);
  // The residuals of the present values; valid until the next call.
  codecs::MutablePlane residuals(const codecs::Lags& lags);
  ResidualCost price(const codecs::MutablePlane& residuals) const;

  const Sample& sample_;
  Mapping mapping_;
  size_t size_;
  std::vector<uint8_t> present_bits_;
  size_t present_;
  Buffer stand_ins_;
  std::vector<size_t> mapped_lags_;  // the samples so far mapped, which follow each other in `mapped_`
  codecs::Scratch mapped_;
  codecs::Scratch work_;
};

}  // namespace hcompress::engine
