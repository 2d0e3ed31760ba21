// What a sample says of a plane's bytes and byte columns, whatever they mean.
#pragma once

#include <array>

#include "engine/analysis/sample.h"

namespace hcompress::engine {

// All are shares of the raw size.
struct ByteStatistics {
  double entropy = 1;                 // of all bytes together
  double column_entropy = 1;          // of each column alone
  double column_changes = 1;          // the same, where a byte that equals the one above it is nearly free
  double column_runs = 1;             // the same for a codec with no entropy stage
  std::array<double, 8> by_column{};  // each column's part of column_changes; the ninth counts with the first
  double delta_entropy = 1;           // of each column's differences; not measured for numbers
  double busy = 0;                    // in columns that are neither noise nor constant
  double flat = 0;                    // in values that equal the one before
  double probe = 1;                   // what lz4 leaves of a few stretches; not measured for wide numbers
};

ByteStatistics measure_bytes(const Sample& sample);

}  // namespace hcompress::engine
