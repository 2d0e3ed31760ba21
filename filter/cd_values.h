// The filter's parameters in a dataset's creation properties; docs/format.md gives the layout.
#pragma once

#include <span>
#include <vector>

#include "codecs/values/layout.h"
#include "engine/options/options.h"

namespace hcompress::filter {

inline constexpr int kFilterId = 51267;
// h5repack corrupts any beyond the twentieth.
inline constexpr size_t kMaxCdValues = 20;

struct Parameters {
  engine::Options options;
  codecs::Layout layout;        // set_local fills it in
  uint8_t connector_flags = 0;  // the connector's own
};

// The user's part alone, for H5Pset_filter.
std::vector<unsigned> pack_options(const engine::Options& options, uint8_t connector_flags = 0);
// With the layout, simplified where it does not fit.
std::vector<unsigned> pack_parameters(const Parameters& parameters);
// Reads either form. Throws std::invalid_argument with the cause.
Parameters unpack_parameters(std::span<const unsigned> values);

}  // namespace hcompress::filter
