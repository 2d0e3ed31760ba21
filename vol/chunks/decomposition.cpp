#include "vol/chunks/decomposition.h"

#include <numeric>

namespace hcompress::vol {
namespace {

// A reader of one value decodes its whole chunk, so chunks grow only where there would be many.
constexpr uint64_t kEnoughChunks = 128;
constexpr size_t kMostChunkBytes = size_t{32} << 20;
constexpr size_t kBytesForEachRank = size_t{256} << 10;
constexpr size_t kLeastChunkBytes = size_t{16} << 10;
constexpr size_t kMostShrinking = 64;
// Where no grid fits the blocks, a rank with this many chunks along an axis sends about a sixteenth of its data.
constexpr uint64_t kChunksInUnevenBlock = 4;

// How the blocks divide one axis.
struct Cut {
  uint64_t longest;  // block
  uint64_t step;     // every border is a multiple of it; 0 if there is none
};

// Up to `most` or not much above, and a divisor of `length` if there is one nearby.
uint64_t divisor_near(uint64_t length, uint64_t most) {
  const uint64_t least_parts = divide_up(length, most);
  for (uint64_t parts = least_parts; parts <= kChunksInUnevenBlock * least_parts; ++parts) {
    if (length % parts == 0) return length / parts;
  }
  for (uint64_t parts = least_parts - 1; 2 * parts >= least_parts; --parts) {
    if (length % parts == 0) return length / parts;
  }
  return divide_up(length, std::max(least_parts, kChunksInUnevenBlock));
}

// The slowest axes are cut first, so that rows stay long.
Coords fit(const SharedArray& array, std::span<const Cut> cuts, uint64_t chunks_in_uneven_block) {
  Coords chunk(cuts.size());
  uint64_t room = std::max<uint64_t>(array.chunk_bytes() / array.element_size, 1);
  for (size_t axis = cuts.size(); axis-- > 0;) {
    const auto [longest, step] = cuts[axis];
    if (step * chunks_in_uneven_block >= longest) {
      chunk[axis] = divisor_near(step, room);
    } else {
      const uint64_t length = step == 0 ? array.dims[axis] : divide_up(longest, chunks_in_uneven_block);
      chunk[axis] = divide_up(length, divide_up(length, room));
    }
    room = std::max<uint64_t>(room / chunk[axis], 1);
  }
  return chunk;
}

// Of a block's extent along one axis, the share in chunks that it has the larger part of.
double kept_share(uint64_t start, uint64_t count, uint64_t chunk, uint64_t size) {
  const uint64_t end = start + count;
  uint64_t kept = count;
  for (uint64_t first = start / chunk * chunk, last = (end - 1) / chunk * chunk;; first = last) {
    const uint64_t chunk_end = std::min(first + chunk, size);
    const uint64_t overlap = std::min(end, chunk_end) - std::max(start, first);
    if (2 * overlap < chunk_end - first) kept -= overlap;
    if (2 * overlap == chunk_end - first) kept -= overlap / 2;
    if (first == last) return static_cast<double>(kept) / static_cast<double>(count);
  }
}

}  // namespace

size_t SharedArray::chunk_bytes() const {
  if (slab_bytes < kSlabBytes) return slab_bytes;
  const uint64_t most = std::clamp(ranks * kBytesForEachRank, kSlabBytes, kMostChunkBytes);
  return std::max<uint64_t>(std::min(product(dims) / kEnoughChunks, most / element_size) * element_size, kSlabBytes);
}

Coords SharedArray::likely_chunk() const {
  Coords part = dims;
  part.front() = divide_up(dims.front(), ranks);
  const uint64_t elements = product(part);
  if (ranks == 1 || elements < kLeastChunkBytes / element_size) return slab_chunk(dims, element_size, chunk_bytes());
  if (elements <= chunk_bytes() / element_size) return part;
  std::vector<Cut> cuts(dims.size());
  std::ranges::transform(dims, cuts.begin(), [](uint64_t size) { return Cut{size, 0}; });
  cuts.front() = {part.front(), dims.front() % ranks == 0 ? part.front() : 1};
  return fit(*this, cuts, kChunksInUnevenBlock);
}

double SharedArray::share_to_send(std::span<const Block> blocks, const Coords& chunk) const {
  double all = 0;
  double kept = 0;
  for (const auto& [start, count] : blocks) {
    auto elements = static_cast<double>(product(count));
    all += elements;
    for (size_t axis = 0; axis < dims.size(); ++axis)
      elements *= kept_share(start[axis], count[axis], chunk[axis], dims[axis]);
    kept += elements;
  }
  return all > 0 ? 1 - kept / all : 0;
}

Coords SharedArray::chunk_for(std::span<const Block> blocks, const Coords& present) const {
  if (blocks.empty()) return present;
  std::vector<Cut> cuts(dims.size());
  for (const auto& [start, count] : blocks) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const uint64_t end = start[axis] + count[axis];
      Cut& cut = cuts[axis];
      cut = {std::max(cut.longest, count[axis]), std::gcd(std::gcd(cut.step, start[axis]), end % dims[axis])};
    }
  }

  constexpr double kNotableGain = 0.05;
  Coords best = present;
  double best_share = share_to_send(blocks, present);
  for (uint64_t parts = 1; parts <= kChunksInUnevenBlock; parts *= 2) {
    Coords chunk = fit(*this, cuts, parts);
    if (product(chunk) * element_size < std::max(kLeastChunkBytes, chunk_bytes() / kMostShrinking)) continue;
    if (const double share = share_to_send(blocks, chunk); share + kNotableGain < best_share) {
      best = std::move(chunk);
      best_share = share;
    }
  }
  return best;
}

}  // namespace hcompress::vol
