// How much of a plane occurs more than once, however far apart. A sample of places cannot tell, so this takes one quick
// pass over the values and keeps those whose hash is rare: all the copies of a value are then kept, or none.
#pragma once

#include <array>
#include <span>

#include "codecs/values/plane.h"

namespace hcompress::engine {

// A novelty is the share of the places where a thing occurs for the first time, leaving out runs of one value.
struct Repetition {
  double distinct = 0;  // values in the plane; a rough figure below a thousand, and unknown for widths under 4
  double value_novelty = 1;
  double in_order = 0;  // share of the repeated values whose neighbour is repeated with them, along any axis
  // Of sequences too long to recur by chance: whole, and in each byte column. Mirror images in a simulation often
  // differ in their last bits.
  double sequence_novelty = 1;
  std::array<double, 8> column_novelty{1, 1, 1, 1, 1, 1, 1, 1};
  double shape_novelty = 1;  // of the steps within such sequences, as in a mesh's connectivity
};

Repetition measure_repetition(const codecs::Plane& plane, std::span<const uint32_t> axes);

}  // namespace hcompress::engine
