// How a dataset is cut into chunks, and what an unwritten element holds.
#pragma once

#include <cstdint>
#include <vector>

#include "codecs/base/bytes.h"

namespace hcompress::vol {

// In elements, slowest axis first. A chunk is named by the coordinates of its first element, its origin.
using Coords = std::vector<uint64_t>;

// Steps through the first `axes` axes of a box in row-major order. False once it has wrapped around.
bool advance(Coords& at, const Coords& first, const Coords& step, const Coords& end, size_t axes);
uint64_t product(const Coords& sizes);  // saturates
inline uint64_t divide_up(uint64_t total, uint64_t part) { return total / part + (total % part != 0 ? 1 : 0); }

struct Geometry {
  Coords dims;
  Coords max_dims;
  Coords chunk;
  size_t element_size = 0;
  std::vector<uint8_t> fill;  // one element; empty for zeros

  size_t chunk_elements() const { return product(chunk); }
  size_t chunk_bytes() const { return chunk_elements() * element_size; }
  // The elements of a chunk that the dataset can ever include.
  size_t usable_elements(const Coords& origin) const;
  bool has_chunk(const Coords& origin) const;

  void fill_bytes(MutableBytes elements) const;
  // Resets the elements of a chunk that lie outside `extent`.
  void fill_outside(const Coords& origin, const Coords& extent, MutableBytes elements) const;
  // The chunks that shrinking to `extent` leaves in part.
  std::vector<Coords> chunks_cut_by(const Coords& extent) const;
};

inline constexpr size_t kSlabBytes = size_t{1} << 20;

// The chunk for a dataset that was asked for as contiguous: a run of whole rows, so that access in the order of the
// elements stays sequential.
Coords slab_chunk(const Coords& dims, size_t element_size, size_t most_bytes = kSlabBytes);

}  // namespace hcompress::vol
