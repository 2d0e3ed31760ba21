#include "vol/chunks/decomposition.h"

#include <catch2/catch_test_macros.hpp>
#include <random>

using namespace hcompress::vol;

namespace {

std::vector<Block> blocks_of(const Coords& dims, const Coords& grid) {
  std::vector<Block> blocks(product(grid));
  for (uint64_t rank = 0; rank < blocks.size(); ++rank) {
    for (uint64_t axis = 0, rest = rank; axis < dims.size(); rest /= grid[axis++]) {
      const uint64_t place = rest % grid[axis];
      blocks[rank].start.push_back(dims[axis] * place / grid[axis]);
      blocks[rank].count.push_back(dims[axis] * (place + 1) / grid[axis] - blocks[rank].start.back());
    }
  }
  return blocks;
}

}  // namespace

TEST_CASE("chunks leave ranks little to send, whatever their grid", "[connector]") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const size_t axes = 1 + random() % 3;
    const uint64_t side = std::array{2'000'000, 1500, 130}.at(axes - 1);
    const bool is_even = trial % 2 == 0;
    Coords grid, dims;
    for (size_t axis = 0; axis < axes; ++axis) {
      grid.push_back(1 + random() % 7);
      dims.push_back(grid.back() * (side + random() % side) + (is_even ? 0 : random() % grid.back()));
    }
    const SharedArray array{dims, 8, product(grid)};
    const std::vector<Block> blocks = blocks_of(dims, grid);
    const Coords chunk = array.chunk_for(blocks, array.likely_chunk());
    CAPTURE(dims, grid, chunk);
    CHECK(array.share_to_send(blocks, chunk) <= (is_even ? 0.15 : 0.25));
    CHECK(product(chunk) * 8 <= 2 * array.chunk_bytes());
    CHECK(product(chunk) * 8 >= array.chunk_bytes() / 64);
  }
}

TEST_CASE("the share to send counts the smaller parts of shared chunks", "[connector]") {
  const SharedArray array{{100}, 8, 2};
  CHECK(array.share_to_send({{{{0}, {50}}, {{50}, {50}}}}, {25}) == 0);
  CHECK(array.share_to_send({{{{0}, {25}}, {{25}, {75}}}}, {100}) == 0.25);
}

TEST_CASE("a first write of a few values leaves the chunks as they are", "[connector]") {
  const SharedArray array{{4000, 4000}, 8, 4};
  CHECK(array.chunk_for({{{{0, 0}, {1, 3}}, {{0, 3}, {1, 3}}}}, array.likely_chunk()) == array.likely_chunk());
}
