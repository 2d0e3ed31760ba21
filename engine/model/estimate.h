#pragma once

#include <cstddef>

namespace hcompress::engine {

// What the predictor expects of one candidate (a transform with a codec) on one slab.
struct Estimate {
  size_t candidate = 0;  // index into candidates(); 0 is "no compression"
  double ratio = 1;
  double compress_speed = 0;  // raw bytes a second, on one thread
  double decompress_speed = 0;
  double spread = 0;  // the likely error of log2(ratio)
};

}  // namespace hcompress::engine
