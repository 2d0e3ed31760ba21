// How much of a plane occurs more than once, however far apart. By the birthday paradox, a sample of a few times the
// square root of its length shows that.
#pragma once

#include "codecs/plane.h"

namespace hcompress::engine {

// A novelty is the number of distinct things over the number of places, leaving out runs of one value.
struct Repetition {
  double distinct = 0;          // values in the plane
  double value_novelty = 1;     // of single values
  double sequence_novelty = 1;  // of sequences too long to recur by chance
  double upper_novelty = 1;     // of the more significant half of each value in such sequences
};

// `bits_per_value` is what a value is thought to be worth, and sets the length of the sequences.
Repetition measure_repetition(const codecs::Plane& plane, double bits_per_value);

}  // namespace hcompress::engine
