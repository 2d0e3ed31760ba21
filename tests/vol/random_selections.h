// Random selections of every kind, the same on every rank for the same seed.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include "support.h"

namespace support {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t below(uint64_t limit) { return engine_() % limit; }
  uint64_t between(uint64_t least, uint64_t most) { return least + below(most - least + 1); }
  bool one_in(uint64_t count) { return below(count) == 0; }

  // No byte is large enough to make a NaN, whose conversion is not portable.
  std::vector<uint8_t> bytes(size_t count) {
    const uint8_t mask = one_in(3) ? 0x3f : one_in(4) ? 0 : 3;
    std::vector<uint8_t> result(count);
    uint64_t state = engine_();
    for (uint8_t& byte : result) byte = ((state = state * 6364136223846793005U + 1) >> 56) & mask;
    return result;
  }

 private:
  std::mt19937_64 engine_;
};

inline hsize_t count_of(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), hsize_t{1}, std::multiplies{});
}

inline void select_block(Random& random, hid_t space, const Dims& dims, H5S_seloper_t operation, bool strided) {
  Dims start, stride, count, block;
  for (const hsize_t size : dims) {
    const bool whole = random.one_in(3);
    start.push_back(whole ? 0 : random.below(size));
    const hsize_t room = whole ? size : random.between(1, size - start.back());
    block.push_back(strided ? random.between(1, std::min<hsize_t>(room, 5)) : room);
    stride.push_back(block.back() + random.below(1 + room / random.between(1, 40)));
    count.push_back(1 + (room - block.back()) / stride.back());
  }
  OK(H5Sselect_hyperslab(space, operation, start.data(), stride.data(), count.data(), block.data()));
}

// They may repeat.
inline void select_points(Random& random, hid_t space, const Dims& dims, size_t count) {
  Dims points;
  for (size_t point = 0; point < count; ++point) {
    for (const hsize_t size : dims) points.push_back(random.below(size));
  }
  OK(H5Sselect_elements(space, H5S_SELECT_SET, count, points.data()));
}

inline Id random_file_space(Random& random, const Dims& dims) {
  Id space = simple_space(dims);
  const uint64_t kind = count_of(dims) == 0 ? 0 : random.below(16);
  if (kind == 0) {
    OK(H5Sselect_none(space));
  } else if (kind <= 3) {
    OK(H5Sselect_all(space));
  } else if (kind <= 5) {
    select_points(random, space, dims, random.between(1, 60));
  } else {
    select_block(random, space, dims, H5S_SELECT_SET, kind <= 8);
    if (kind >= 14) select_block(random, space, dims, kind == 14 ? H5S_SELECT_OR : H5S_SELECT_XOR, false);
  }
  return space;
}

// A different part of one random selection for each rank: slabs or interleaved stripes along one axis.
inline std::vector<Id> disjoint_file_spaces(Random& random, const Dims& dims, int ranks) {
  std::vector<Id> spaces;
  const Id whole = simple_space(dims);
  const bool is_empty = count_of(dims) == 0;
  if (!is_empty)
    OK(H5Sselect_hyperslab(whole, H5S_SELECT_SET, Dims(dims.size()).data(), nullptr, dims.data(), nullptr));
  if (!is_empty && random.one_in(2)) select_block(random, whole, dims, H5S_SELECT_SET, false);
  const size_t axis = random.below(dims.size());
  const hsize_t width = std::max<hsize_t>(1, dims[axis] / (random.one_in(2) ? ranks : random.between(1, 50)));
  for (int rank = 0; rank < ranks; ++rank) {
    const hid_t space = spaces.emplace_back(H5Scopy(whole));
    if (is_empty || random.one_in(8)) {
      OK(H5Sselect_none(space));
      continue;
    }
    Dims start(dims.size()), stride = dims, count(dims.size(), 1), block = dims;
    start[axis] = rank * width;
    stride[axis] = ranks * width;
    count[axis] = dims[axis] / stride[axis] + 1;
    block[axis] = width;
    OK(H5Sselect_hyperslab(space, H5S_SELECT_AND, start.data(), stride.data(), count.data(), block.data()));
  }
  return spaces;
}

// A place in memory for the elements of a file selection.
struct MemorySpace {
  Id owned;
  hid_t id = H5S_ALL;
  size_t elements = 0;  // of the whole buffer
  uint64_t kind = 0;
  Id shifted{};  // the same elements by way of H5Soffset_simple, which HDF5's own chunked I/O can overlook

  hid_t id_for(bool connector) const { return connector && shifted >= 0 ? hid_t{shifted} : id; }
};

inline MemorySpace random_memory_space(Random& random, hid_t file_space) {
  const hsize_t count = H5Sget_select_npoints(file_space);
  const uint64_t kind = random.below(7);
  if (kind == 0) return {{}, H5S_ALL, static_cast<size_t>(H5Sget_simple_extent_npoints(file_space)), kind};
  if (kind == 1) return {{}, H5S_BLOCK, count, kind};

  Id space, shifted;
  if (kind <= 3 || count == 0) {
    space = simple_space({count});
  } else if (kind == 4 && count <= 200) {
    Dims backwards(count);
    std::iota(backwards.rbegin(), backwards.rend(), 3);
    space = simple_space({count + 3});
    OK(H5Sselect_elements(space, H5S_SELECT_SET, count, backwards.data()));
  } else {
    // Rows of another length than the file's, within a border.
    hsize_t row = random.between(1, 12);
    while (count % row != 0) --row;
    const Dims block{count / row, row};
    const Dims start{1, 0}, elsewhere{0, 1};
    const std::vector<hssize_t> shift{1, -1};
    space = simple_space({block[0] + 1, row + 1});
    OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, block.data(), nullptr));
    if (kind == 5) {
      shifted = H5Scopy(space);
      OK(H5Sselect_hyperslab(shifted, H5S_SELECT_SET, elsewhere.data(), nullptr, block.data(), nullptr));
      OK(H5Soffset_simple(shifted, shift.data()));
    }
  }
  const hid_t id = space;
  return {std::move(space), id, static_cast<size_t>(H5Sget_simple_extent_npoints(id)), kind, std::move(shifted)};
}

}  // namespace support
