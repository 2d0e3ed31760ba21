// What the user wants from compression.
#pragma once

#include <cstdint>
#include <string_view>

namespace hcompress::config {

// The numbers are those of the filter's first cd_value.
enum class Priority : uint8_t { balanced = 0, fast = 1, archive = 2 };

// The weights of equation 4 in the HCompress paper. Only their proportions matter.
struct Weights {
  double compress = 0;
  double decompress = 0;
  double ratio = 0;

  Weights normalised() const {
    const double sum = compress + decompress + ratio;
    return {compress / sum, decompress / sum, ratio / sum};
  }
  bool operator==(const Weights&) const = default;
};

// Both ignore letter case, and throw std::invalid_argument with the cause and the valid choices.
Priority parse_priority(std::string_view text);
// YAML such as "{compress: 0.3, decompress: 0.3, ratio: 0.4}", where an omitted weight is 0, or the name of one of the
// paper's weightings: asynchronous, archival or read_after_write.
Weights parse_weights(std::string_view text);

}  // namespace hcompress::config
