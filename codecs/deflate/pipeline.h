// HDF5's own deflate filter, with shuffle and fletcher32 where a dataset has them.
#pragma once

#include <vector>

#include "codecs/deflate/zlib_stream.h"

namespace hcompress::codecs {

// A bit for each of a dataset's filters, from the first, that a chunk has skipped.
using FilterMask = uint32_t;

struct DeflatePipeline {
  // HDF5's numbers for them.
  enum class Filter : uint8_t { deflate = 1, shuffle = 2, fletcher32 = 3 };
  static constexpr size_t kChecksumSize = 4;

  std::vector<Filter> filters;  // in the order of writing
  int level = 0;
  size_t element_size = 1;  // shuffle's

  // It has deflate, no filter twice, and no shuffle after deflate.
  bool is_valid() const;
  // 0 for a filter that it does not have.
  FilterMask bit_of(Filter filter) const;
  // Whether a chunk of that size may have skipped deflate.
  bool may_be_uncompressed(size_t stored_size, size_t raw_size) const;

  // The result is never taken for uncompressed, and has room for a pending marker.
  Buffer encode(ByteView elements, const ForEach& for_each) const;
  // Throws DamagedChunk or PendingChunk.
  void decode(ByteView stored, FilterMask skipped, MutableBytes elements) const;
};

// Whether a chunk that has skipped no filter of some such pipeline has the right checksums.
bool is_intact_deflate_chunk(ByteView stored);

}  // namespace hcompress::codecs
