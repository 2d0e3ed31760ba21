// What the user wants from compression.
#pragma once

#include <cstdint>

namespace hcompress::config {

// The numbers are those of the filter's first cd_value.
enum class Priority : uint8_t { balanced = 0, fast = 1, archive = 2 };

// The weights of equation 4 in the HCompress paper. Only their proportions matter.
struct Weights {
  double compress = 0;
  double decompress = 0;
  double ratio = 0;

  bool operator==(const Weights&) const = default;
};

}  // namespace hcompress::config
