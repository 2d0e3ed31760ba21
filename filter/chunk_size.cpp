#include "filter/chunk_size.h"

#include <hdf5.h>

#include <numeric>

#include "codecs/chunk/chunk.h"
#include "filter/cd_sections.h"

namespace hcompress::filter {

size_t size_of_chunk(const codecs::Layout& layout) {
  return std::accumulate(layout.shape.begin(), layout.shape.end(), layout.element_size(), std::multiplies());
}

// Each fletcher32 before ours adds four bytes. After any other filter the layout is the default, and allows any size.
bool fits(const codecs::Layout& layout, size_t size) {
  const size_t least = size_of_chunk(layout);
  return size >= least && (layout == codecs::Layout() || size - least <= size_t{4} * H5Z_MAX_NFILTERS);
}

// HDF5 takes a filter's word for the size. It would read beyond a chunk that came from a smaller dataset, and cut one
// from a larger dataset short.
size_t fitting_size(ByteView stored, std::span<const unsigned> values) {
  const codecs::ChunkReader reader(stored);
  codecs::Layout layout;
  try {
    if (!std::ranges::equal(reader.label(), kUndescribed)) layout = layout_in(values);
  } catch (const std::invalid_argument&) {
    layout = {};  // a chunk decodes without its parameters
  }
  if (fits(layout, reader.raw_size())) return reader.raw_size();
  throw codecs::DamagedChunk(std::string("it is ") +
                             (reader.raw_size() < size_of_chunk(layout) ? "smaller" : "larger") +
                             " than the dataset's chunks");
}

}  // namespace hcompress::filter
