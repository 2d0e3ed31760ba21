// What a sample says of a plane's bytes and byte columns, whatever they mean.
#pragma once

#include "engine/analysis/sample.h"

namespace hcompress::engine {

// All are shares of the raw size.
struct ByteStatistics {
  double entropy = 1;         // of all bytes together
  double column_entropy = 1;  // of each column alone
  double column_changes = 1;  // the same, where a byte that equals the one above it is nearly free
  double upper_changes = 0;   // the part of that in the more significant half of the columns
  double delta_entropy = 1;   // of each column's differences
  double busy = 0;            // in columns that are neither noise nor constant
  double flat = 0;            // in values that equal the one before
  double probe = 1;           // what lz4 leaves of a stretch of the plane
};

ByteStatistics measure_bytes(const Sample& sample);

}  // namespace hcompress::engine
