// The parts of the connector that know nothing of HDF5.
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <random>

#include "vol/chunks/chunk_cache.h"
#include "vol/chunks/partial_writes.h"
#include "vol/chunks/pipeline.h"

using namespace hcompress;
using namespace hcompress::vol;

namespace {

ChunkPlan plan_of(uint32_t offset, uint32_t length) {
  ChunkPlan plan;
  plan.add(offset, 0, length);
  return plan;
}

}  // namespace

TEST_CASE("a block is cut as its rows would be", "[connector]") {
  std::mt19937 random(1);
  const auto places = [](const ChunkPlan& plan) {
    std::vector<std::pair<size_t, size_t>> all;
    plan.for_each_span(1, [&](size_t in_chunk, size_t in_memory, size_t, size_t length) {
      for (size_t element = 0; element < length; ++element) all.emplace_back(in_chunk + element, in_memory + element);
    });
    return std::tuple(plan.origin, plan.elements, plan.in_order, plan.is_one_span(), all);
  };
  for (int trial = 0; trial < 1000; ++trial) {
    Coords dims, chunk, start, count, end;
    for (size_t axis = random() % 3; axis < 4; ++axis) {
      dims.push_back(1 + random() % 6);
      chunk.push_back(random() % 3 == 0 ? dims.back() : 1 + random() % 7);
      start.push_back(random() % 2 * (random() % dims.back()));
      end.push_back(dims.back() - random() % 2 * (random() % (dims.back() - start.back())));
      count.push_back(end.back() - start.back());
    }
    ChunkCutter cutter(dims, chunk);
    Coords row = start;
    for (uint64_t in_memory = 5; in_memory < 5 + product(count); in_memory += count.back()) {
      uint64_t offset = 0;
      for (size_t axis = 0; axis < dims.size(); ++axis) offset = offset * dims[axis] + row[axis];
      cutter.add(offset, in_memory, count.back());
      advance(row, start, Coords(dims.size(), 1), end, dims.size() - 1);
    }
    REQUIRE(std::ranges::equal(cut_block(start, count, chunk, 5), cutter.finish(), {}, places, places));
  }
}

TEST_CASE("the cutter sends every element to its place in its chunk", "[connector]") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    Coords dims, chunk;
    for (size_t axis = random() % 4; axis < 4; ++axis) {
      dims.push_back(1 + random() % 6);
      chunk.push_back(random() % 3 == 0 ? dims.back() : 1 + random() % 7);
    }
    ChunkCutter cutter(dims, chunk);
    std::vector<uint64_t> position_in_memory;
    for (int span = 0; span < 5; ++span) {
      const uint64_t offset = random() % product(dims);
      const uint64_t length = 1 + random() % (product(dims) - offset);
      cutter.add(offset, position_in_memory.size(), length);
      for (uint64_t element = 0; element < length; ++element) position_in_memory.push_back(offset + element);
    }

    std::vector<uint64_t> found(position_in_memory.size(), UINT64_MAX);
    for (const ChunkPlan& plan : cutter.finish()) {
      plan.for_each_span(1, [&](size_t in_chunk, size_t in_memory, size_t, size_t length) {
        for (size_t element = 0; element < length; ++element) {
          uint64_t position = 0, stride = 1, rest = in_chunk + element;
          for (size_t axis = dims.size(); axis-- > 0; stride *= dims[axis], rest /= chunk[axis]) {
            position += (plan.origin[axis] + rest % chunk[axis]) * stride;
          }
          found.at(in_memory + element) = position;
        }
      });
    }
    REQUIRE(found == position_in_memory);
  }
}

TEST_CASE("a strided selection takes one record for each chunk", "[connector]") {
  const Coords dims{4000};
  const Coords chunk{1000};
  ChunkCutter cutter(dims, chunk);
  for (uint64_t element = 0; element < 2000; ++element) cutter.add(2 * element, element, 1);
  const std::vector<ChunkPlan> plans = cutter.finish();
  REQUIRE(plans.size() == 4);
  for (const ChunkPlan& plan : plans) CHECK(plan.copies.size() == 1);
}

TEST_CASE("contiguous datasets get even slabs of at most a mebibyte", "[connector]") {
  CHECK(slab_chunk({1 << 22}, 4) == Coords{1 << 18});
  CHECK(slab_chunk({(1 << 18) + 2}, 4) == Coords{(1 << 17) + 1});
  CHECK(slab_chunk({10, 1000, 1024}, 8) == Coords{1, 125, 1024});
  CHECK(slab_chunk({3, 5}, 8) == Coords{3, 5});
  CHECK(slab_chunk({3, 5}, 1 << 21) == Coords{1, 1});
}

TEST_CASE("pieces are applied in the order of their stamps", "[connector]") {
  PartialWriteLog first_rank, second_rank;
  const std::vector<uint8_t> ones(4, 1), twos(4, 2), threes(4, 3);
  first_rank.append(10, plan_of(0, 4), ones.data(), 1);
  second_rank.append(20, plan_of(2, 4), twos.data(), 1);
  first_rank.append(30, plan_of(4, 1), threes.data(), 1);
  std::vector<PartialWrite> partials;
  parse_partial_writes(first_rank.bytes(), 1, 8, partials);
  parse_partial_writes(second_rank.bytes(), 1, 8, partials);

  std::vector<uint8_t> chunk(8, 0);
  apply_partial_writes(partials, 15, 1, chunk);
  CHECK(chunk == std::vector<uint8_t>{0, 0, 2, 2, 3, 2, 0, 0});
  apply_partial_writes(partials, 0, 1, chunk);
  CHECK(chunk == std::vector<uint8_t>{1, 1, 2, 2, 3, 2, 0, 0});

  CHECK_THROWS(parse_partial_writes(second_rank.bytes(), 1, 5, partials));
  CHECK_THROWS(parse_partial_writes(second_rank.bytes().first(second_rank.bytes().size() - 1), 1, 8, partials));
}

TEST_CASE("the cache drops the chunk that was used longest ago", "[connector]") {
  ChunkCache cache;
  const ObjectKey dataset{.file = 1}, other{.file = 2};
  constexpr size_t kLimit = 25000;
  cache.insert(dataset, {0}, {Buffer(10000)}, kLimit);
  cache.insert(dataset, {1}, {Buffer(10000)}, kLimit);
  CHECK(cache.find(other, {0}) == nullptr);
  CHECK(cache.find(dataset, {0}) != nullptr);
  cache.insert(other, {0}, {Buffer(10000)}, kLimit);
  CHECK(cache.find(dataset, {1}) == nullptr);
  CHECK(cache.find(dataset, {0}) != nullptr);
  cache.erase(dataset);
  CHECK(cache.find(dataset, {0}) == nullptr);
  cache.insert(dataset, {2}, {Buffer(2 * kLimit)}, kLimit);
  CHECK(cache.find(dataset, {2}) != nullptr);
  CHECK(cache.find(other, {0}) == nullptr);
}

TEST_CASE("a pipeline finishes its steps in order, and reports a worker's failure", "[connector]") {
  std::vector<int> worked(500), finished;
  Pipeline pipeline;
  for (int step = 0; step < 500; ++step) {
    pipeline.add(100000, [&, step] { worked[step] = step; }, [&, step] { finished.push_back(worked[step]); });
  }
  pipeline.finish();
  std::vector<int> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(finished == expected);

  const auto fail_midway = [] {
    Pipeline failing;
    for (int step = 0; step < 50; ++step) {
      failing.add(1 << 20, [step] { step == 20 ? throw std::length_error("step") : void(); }, [] {});
    }
    failing.finish();
  };
  CHECK_THROWS_AS(fail_midway(), std::length_error);
}
