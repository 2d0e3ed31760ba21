// The cost predictor: for each candidate, linear models over the analyzer's features.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/analysis/feature_vector.h"
#include "engine/model/candidates.h"

namespace hcompress::engine {

// Each holds the coefficients of a logarithm to base 2. Speeds are in raw bytes a second.
struct CandidateModel {
  Features log_ratio{};
  Features log_compress_speed{};
  Features log_decompress_speed{};
  Features log_spread{};

  bool operator==(const CandidateModel&) const = default;
};

// Summed in order and without fused operations, so that every CPU gets the same bits.
double dot(const Features& coefficients, const Features& features);

struct Model {
  std::vector<CandidateModel> by_candidate;  // one for each of candidates()

  // Frozen in this build. The filter uses no other.
  static const Model& built_in();
  // Candidates and features are matched by name; candidates that the text lacks keep their values in `base`. Throws
  // std::invalid_argument with the cause.
  static Model from_json(std::string_view text, Model base);
  std::string to_json() const;

  Estimate predict(size_t candidate, const Features& features) const;
};

// --- The JSON model on disk, which many processes may read and save at once.

// The built-in model if the path is empty or the file missing; also, with a warning, if it is damaged.
Model load_model(const std::string& path);

// Lets `change` alter the model that is in the file now, and replaces the file in one step if it returns true. A
// damaged file is first copied to PATH.damaged. Throws std::system_error.
void update_model_file(const std::string& path, const std::function<bool(Model&)>& change);

}  // namespace hcompress::engine
