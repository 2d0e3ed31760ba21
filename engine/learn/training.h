// Measures the candidates on sample slabs and fits the model to what they did.
#pragma once

#include <string>
#include <vector>

#include "codecs/base/bytes.h"
#include "codecs/values/layout.h"
#include "engine/model/model.h"

namespace hcompress::engine {

struct Observation {
  Features features{};
  Estimate measured;
};

// Encodes and decodes the slab with each candidate that suits it. Times are the thread's own CPU time. The codecs that
// take hundreds of times longer than the rest run only if `thorough`.
std::vector<Observation> observe(ByteView slab, const codecs::Layout& layout, bool thorough);

// Robust ridge regression. Candidates with too few observations keep their values in `base`.
Model fit_model(const std::vector<Observation>& observations, Model base);

// Observes the first `count` synthetic slabs, as for the built-in model.
std::vector<Observation> observe_synthetic(size_t count);

// Synthetic arrays of the kinds that scientific files hold. The built-in model has seen nothing else.
struct TrainingSlab {
  std::string kind;
  codecs::Layout layout;
  std::vector<uint8_t> bytes;  // about 1 MiB at most
};

TrainingSlab synthetic_slab(uint64_t seed);

}  // namespace hcompress::engine
