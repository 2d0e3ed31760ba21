// What the analyzer measures of a plane. Each measure has a file of its own.
#pragma once

#include <array>
#include <optional>

#include "codecs/streams/recipe.h"
#include "engine/analysis/sample.h"

namespace hcompress::engine {

// --- What a sample says of a plane's bytes and byte columns, whatever they mean.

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
  double bit_planes = 1;              // about what lz4 leaves of them, as after bitshuffle
  double packed = 1;                  // with only as many bits in each column as its largest byte has
  double probe = 1;                   // what lz4 leaves of a few stretches; not measured for wide numbers
};

ByteStatistics measure_bytes(const Sample& sample);

// --- Finds a value that marks missing data, declared or not.

struct Fill {
  uint64_t bits = 0;
  double share = 0;  // of the values
  double edges = 0;  // share of the neighbours of which just one is the fill value
};

// The value, if any, that is common and lies so far from its neighbours that cutting it out pays.
// `grid` is one that the values were rounded to.
std::optional<Fill> find_fill(const Sample& sample, const std::optional<codecs::simd::Grid>& grid);

// --- The spacing of the values that occur: measured and converted data uses few of the numbers that its type can hold.

struct Levels {
  int low_zeros = 0;                       // low bits that are zero in all values
  std::optional<codecs::simd::Grid> grid;  // that nearly all values lie on, or next to
  double correction_bits = 0;              // for each value, on that grid
  double steps_apart = 1;                  // of the levels in use, where the data was coarser than a known grid
  // Of a few distinct values: their number, and the log2 of the gaps between them, in units of the last place.
  size_t sampled = 0;
  double mean_gap_bits = 0;
  double small_gap_bits = 0;
};

// A `known` grid spares the search for one.
Levels measure_levels(const Sample& sample, std::optional<uint64_t> fill,
                      const std::optional<codecs::simd::Grid>& known);

// --- How much of a plane occurs more than once, however far apart. A sample of places cannot tell, so this takes one
// quick pass over the values and keeps those whose hash is rare: all the copies of a value are then kept, or none.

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

// `share` is what an entropy coder leaves of the plane.
Repetition measure_repetition(const codecs::Plane& plane, std::span<const uint32_t> axes, double share);

// --- The bits of each value that fitted taps, and floats on one scale, would save over a Lorenzo predictor with
// `lags`.

double measure_fitting_gain(const codecs::Plane& plane, const codecs::Lags& axes, const codecs::Lags& lags,
                            bool on_grid);

// --- Whether rounded values are far smoother than their grid, as those of a well-resolved simulation are.

struct Smoothness {
  std::vector<uint8_t> log_spacings;  // of a spline's knots along each axis, or 0; empty where all would be 0
  bool along_all = false;             // of the axes that are long enough to tell
};

// For floats on a grid with this step.
Smoothness measure_smoothness(const codecs::Plane& plane, const codecs::Lags& axes, double step);

}  // namespace hcompress::engine
