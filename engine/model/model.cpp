#include "engine/model/model.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "codecs/base/exact_math.h"
#include "config/built_in_model.h"

namespace hcompress::engine {
namespace {

constexpr int kModelVersion = 1;

constexpr std::array<std::pair<const char*, Features CandidateModel::*>, 4> kOutputs{{
    {"log_ratio", &CandidateModel::log_ratio},
    {"log_compress_speed", &CandidateModel::log_compress_speed},
    {"log_decompress_speed", &CandidateModel::log_decompress_speed},
    {"log_spread", &CandidateModel::log_spread},
}};

Features read_coefficients(const nlohmann::json& names, const nlohmann::json& values) {
  if (names.size() != values.size()) throw std::invalid_argument("the model has not one coefficient for each feature");
  Features coefficients{};
  for (size_t i = 0; i < names.size(); ++i) {
    const auto* const known = std::ranges::find(kFeatureNames, names.at(i).get_ref<const std::string&>());
    const auto value = values.at(i).get<double>();
    if (known == kFeatureNames.end())
      throw std::invalid_argument("the model uses the unknown feature " + names[i].dump());
    if (std::abs(value) > 1e6) throw std::invalid_argument("the model has a coefficient out of range");
    coefficients[known - kFeatureNames.begin()] = value;
  }
  return coefficients;
}

}  // namespace

double dot(const Features& coefficients, const Features& features) {
  std::array<double, 4> sums{};
  static_assert(kFeatureNames.size() % sums.size() == 0);
  for (size_t i = 0; i < features.size(); ++i) sums[i % sums.size()] += coefficients[i] * features[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

const Model& Model::built_in() {
  static const Model& model = *[] {
    const codecs::DefaultFloatEnvironment environment;
    return new Model(from_json(config::built_in_model(), {std::vector<CandidateModel>(candidates().size())}));
  }();
  return model;
}

Model Model::from_json(std::string_view text, Model base) {
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.at("version") != kModelVersion) {
      throw std::invalid_argument("the model has format version " + json["version"].dump() +
                                  ", which is not known here");
    }
    for (size_t c = 0; c < candidates().size(); ++c) {
      const auto stored = json.at("candidates").find(candidates()[c].name);
      if (stored == json["candidates"].end()) continue;
      for (const auto& [name, output] : kOutputs) {
        base.by_candidate.at(c).*output = read_coefficients(json.at("features"), stored->at(name));
      }
    }
  } catch (const nlohmann::json::exception& error) {
    throw std::invalid_argument(std::string("the model is damaged: ") + error.what());
  }
  return base;
}

// Put together by hand for one line of coefficients each, which keeps the built-in model's history readable.
std::string Model::to_json() const {
  std::string text = "{\n  \"version\": " + std::to_string(kModelVersion) +
                     ",\n  \"features\": " + nlohmann::json(kFeatureNames).dump() + ",\n  \"candidates\": {";
  for (size_t c = 0; c < by_candidate.size(); ++c) {
    if (!is_modelled(c)) continue;
    text += (c == 0 ? "\n    " : ",\n    ") + nlohmann::json(candidates()[c].name).dump() + ": {";
    for (const auto& [name, output] : kOutputs) {
      Features rounded = by_candidate[c].*output;
      for (double& value : rounded) value = std::round(value * 1e4) / 1e4;
      text += (name == kOutputs[0].first ? "\n      \"" : ",\n      \"") + std::string(name) +
              "\": " + nlohmann::json(rounded).dump();
    }
    text += "\n    }";
  }
  return text + "\n  }\n}\n";
}

Estimate Model::predict(size_t candidate, const Features& features) const {
  const CandidateModel& model = by_candidate.at(candidate);
  const auto output = [&](const Features& coefficients, double least, double most) {
    return codecs::portable_exp2(std::clamp(dot(coefficients, features), least, most));
  };
  // The analyzer sees that sequences repeat, but only roughly what a codec will make of them.
  const double doubt = std::min(1.0, -0.4 * features[feature("log_matched")]);
  // What does not shrink is stored as it is, so no ratio is below 1.
  return {candidate, candidate == kNoCompression ? 1 : output(model.log_ratio, 0, 14),
          output(model.log_compress_speed, 14, 36), output(model.log_decompress_speed, 14, 36),
          candidate == kNoCompression ? 0 : std::max(output(model.log_spread, -8, 0.5), doubt)};
}

}  // namespace hcompress::engine
