// Whether a chunk has the size of its dataset's chunks, as the filter's parameters give it.
#pragma once

#include <array>

#include "codecs/base/bytes.h"
#include "codecs/values/layout.h"

namespace hcompress::filter {

// Before 2.1, HDF5 skips set_local for variable-length data, so a reused property list may describe another dataset.
// Its chunks then have this label.
inline constexpr std::array<uint8_t, 1> kUndescribed{'?'};

size_t size_of_chunk(const codecs::Layout& layout);
bool fits(const codecs::Layout& layout, size_t size);

// The size that a stored chunk decodes to. Throws DamagedChunk if that does not fit the dataset with these `values`.
size_t fitting_size(ByteView stored, std::span<const unsigned> values);

}  // namespace hcompress::filter
