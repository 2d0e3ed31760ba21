#include "vol/chunks/geometry.h"

#include <limits>
#include <set>

namespace hcompress::vol {

bool advance(Coords& at, const Coords& first, const Coords& step, const Coords& end, size_t axes) {
  while (axes-- > 0) {
    at[axes] += step[axes];
    if (at[axes] < end[axes]) return true;
    at[axes] = first[axes];
  }
  return false;
}

uint64_t product(const Coords& sizes) {
  if (std::ranges::count(sizes, 0) > 0) return 0;
  uint64_t result = 1;
  for (uint64_t size : sizes) {
    if (__builtin_mul_overflow(result, size, &result)) return std::numeric_limits<uint64_t>::max();
  }
  return result;
}

size_t Geometry::usable_elements(const Coords& origin) const {
  size_t count = 1;
  for (size_t axis = 0; axis < chunk.size(); ++axis) count *= std::min(chunk[axis], max_dims[axis] - origin[axis]);
  return count;
}

bool Geometry::has_chunk(const Coords& origin) const {
  for (size_t axis = 0; axis < chunk.size(); ++axis) {
    if (origin[axis] >= dims[axis] || origin[axis] % chunk[axis] != 0) return false;
  }
  return true;
}

void Geometry::fill_bytes(MutableBytes elements) const {
  if (elements.empty()) return;
  if (fill.empty()) {
    std::memset(elements.data(), 0, elements.size());
    return;
  }
  std::memcpy(elements.data(), fill.data(), fill.size());
  for (size_t done = fill.size(); done < elements.size(); done *= 2) {
    std::memcpy(elements.data() + done, elements.data(), std::min(done, elements.size() - done));
  }
}

void Geometry::fill_outside(const Coords& origin, const Coords& extent, MutableBytes elements) const {
  const size_t last = chunk.size() - 1;
  const size_t row_bytes = chunk[last] * element_size;
  const Coords zeros(chunk.size(), 0);
  const Coords ones(chunk.size(), 1);
  Coords row = zeros;
  size_t offset = 0;
  do {
    size_t kept = std::min(chunk[last], extent[last] - origin[last]) * element_size;
    for (size_t axis = 0; axis < last; ++axis) {
      if (origin[axis] + row[axis] >= extent[axis]) kept = 0;
    }
    fill_bytes(elements.subspan(offset + kept, row_bytes - kept));
    offset += row_bytes;
  } while (advance(row, zeros, ones, chunk, last));
}

std::vector<Coords> Geometry::chunks_cut_by(const Coords& extent) const {
  Coords kept(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) kept[axis] = std::min(dims[axis], extent[axis]);
  if (product(kept) == 0) return {};

  std::set<Coords> cut;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (extent[axis] >= dims[axis] || extent[axis] % chunk[axis] == 0) continue;
    Coords first(dims.size(), 0);
    first[axis] = extent[axis] - extent[axis] % chunk[axis];
    Coords origin = first;
    do {
      cut.insert(origin);
    } while (advance(origin, first, chunk, kept, dims.size()));
  }
  return {cut.begin(), cut.end()};
}

Coords slab_chunk(const Coords& dims, size_t element_size, size_t most_bytes) {
  Coords chunk(dims.size(), 1);
  uint64_t room = std::max<uint64_t>(most_bytes / element_size, 1);
  for (size_t axis = dims.size(); axis-- > 0;) {
    // Equal parts, so that the last chunk is not mostly padding.
    chunk[axis] = divide_up(dims[axis], divide_up(dims[axis], room));
    if (chunk[axis] < dims[axis]) break;
    room /= dims[axis];
  }
  return chunk;
}

}  // namespace hcompress::vol
