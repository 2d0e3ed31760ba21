#include "engine/options/options.h"

#include <cmath>
#include <stdexcept>

#include "config/config.h"

namespace hcompress::engine {
namespace {

constexpr double kUsualBandwidth = 100e6;

// `balanced` is the time to write the data once and read it once.
config::Weights weights_of(config::Priority priority) {
  switch (priority) {
    case config::Priority::fast:
      return {1, 3, 0.1};
    case config::Priority::archive:
      return {1, 1, 200};
    default:
      return {1, 1, 2};
  }
}

template <typename Id>
std::optional<Id> find_name(const std::string& name, std::span<const std::string_view> names, const std::string& what) {
  if (name.empty()) return std::nullopt;
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Id>(found - names.begin());
  std::string message = "unknown " + what + " '" + name + "'; the " + what + "s are";
  for (const std::string_view known : names) message.append(known == names.front() ? " " : ", ").append(known);
  throw std::invalid_argument(message);
}

}  // namespace

std::optional<codecs::CodecId> Options::pinned_codec() const {
  return find_name<codecs::CodecId>(codec, codecs::kCodecNames, "codec");
}

std::optional<codecs::Transform> Options::pinned_transform() const {
  return find_name<codecs::Transform>(transform, codecs::kTransformNames, "transform");
}

void Options::validate() const {
  if (priority > config::Priority::archive) {
    throw std::invalid_argument("unknown priority " + std::to_string(static_cast<int>(priority)) +
                                "; the priorities are 0 (balanced), 1 (fast) and 2 (archive)");
  }
  pinned_codec();
  pinned_transform();
  accuracy.validate();
  if (weights) {
    const auto [compress, decompress, ratio] = *weights;
    const double sum = compress + decompress + ratio;
    if (!std::isfinite(sum) || sum <= 0 || std::min({compress, decompress, ratio}) < 0) {
      throw std::invalid_argument("weights must be finite, not negative, and not all zero");
    }
  }
  if (bandwidth && (std::isnan(*bandwidth) || *bandwidth < 1 || *bandwidth > 1e18)) {
    throw std::invalid_argument("the bandwidth must be between 1 and 1e18 bytes a second");
  }
}

Goal Options::goal() const {
  const config::Weights given = weights.value_or(weights_of(priority));
  return {given.normalised(), bandwidth.value_or(kUsualBandwidth), !weights && !bandwidth};
}

Options options_from(const config::Compression& compression) {
  Accuracy accuracy{compression.abs_error, compression.significant_bits};
  for (const double value : compression.fill_values) accuracy.protect(value, &Accuracy::fill_values);
  return {compression.priority, compression.weights, std::nullopt, compression.codec, compression.transform, accuracy};
}

}  // namespace hcompress::engine
