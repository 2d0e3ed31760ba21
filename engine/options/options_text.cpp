// Options from and to text, which a build of the filter alone does without.
#include <cfloat>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "config/units.h"
#include "engine/options/options.h"

namespace hcompress::engine {

void Options::set(std::string_view key, std::string_view value) {
  Options changed = *this;
  if (key == "priority") {
    changed.priority = config::parse_priority(value);
  } else if (key == "weights") {
    changed.weights = config::parse_weights(value);
  } else if (key == "bandwidth") {
    changed.bandwidth = config::parse_bandwidth(value);
  } else if (key == "codec" || key == "transform") {
    std::string name(value);
    for (char& letter : name) letter = static_cast<char>(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
    (key == "codec" ? changed.codec : changed.transform) = name == "auto" ? "" : name;
  } else if (!changed.accuracy.set(key, value)) {
    throw std::invalid_argument("unknown option '" + std::string(key) +
                                "'; the options are priority, weights, bandwidth, codec, transform, abs_error, "
                                "significant_bits, fill_value and valid_range");
  }
  changed.validate();
  *this = std::move(changed);
}

std::string Options::to_json() const {
  constexpr std::array kPriorities{"balanced", "fast", "archive"};
  nlohmann::ordered_json json{{"priority", kPriorities.at(static_cast<size_t>(priority))}};
  if (weights) {
    json["weights"] = {{"compress", weights->compress}, {"decompress", weights->decompress}, {"ratio", weights->ratio}};
  }
  if (bandwidth) json["bandwidth"] = *bandwidth;
  if (!codec.empty()) json["codec"] = codec;
  if (!transform.empty()) json["transform"] = transform;
  if (accuracy.abs_error) json["abs_error"] = *accuracy.abs_error;
  if (accuracy.significant_bits) json["significant_bits"] = *accuracy.significant_bits;
  if (accuracy.fill_values.size() == 1) json["fill_value"] = accuracy.fill_values.front();
  if (accuracy.fill_values.size() > 1) json["fill_value"] = accuracy.fill_values;
  // JSON has no infinity.
  for (const double limit : accuracy.valid_range ? *accuracy.valid_range : std::span<const double>())
    json["valid_range"].push_back(std::clamp(limit, -DBL_MAX, DBL_MAX));
  return json.dump();
}

}  // namespace hcompress::engine
