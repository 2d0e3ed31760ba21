// Which elements of which chunk a read or write touches, and where they are in the caller's memory.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "vol/chunks/geometry.h"

namespace hcompress::vol {

// `count` spans of `length` elements within a chunk, which start `stride` apart.
struct Run {
  uint32_t offset = 0;
  uint32_t length = 0;
  uint32_t stride = 0;
  uint32_t count = 1;

  size_t elements() const { return size_t{length} * count; }
  size_t start_of(size_t span) const { return offset + span * stride; }
};

struct ChunkPlan {
  struct Copy {
    Run run;
    uint64_t memory_offset = 0;
    uint64_t memory_stride = 0;  // wraps around to step backwards
  };

  Coords origin;
  std::vector<Copy> copies;  // in the order of the selection; "packed" values are in this order too
  size_t elements = 0;
  bool in_order = true;  // the packed values are the chunk's first elements

  void add(uint32_t offset, uint64_t memory_offset, uint32_t length);
  void add(const Copy& copy);
  bool is_one_span() const { return copies.size() == 1 && copies[0].run.count == 1; }

  // Calls visit(offset in the chunk, offset in memory, offset among the packed values, length), in bytes.
  template <typename Visit>
  void for_each_span(size_t element_size, Visit visit) const {
    size_t packed = 0;
    for (const Copy& copy : copies) {
      const size_t length = copy.run.length * element_size;
      for (size_t span = 0; span < copy.run.count; ++span, packed += length) {
        visit(copy.run.start_of(span) * element_size, (copy.memory_offset + span * copy.memory_stride) * element_size,
              packed, length);
      }
    }
  }

  Buffer pack_from_memory(const uint8_t* memory, size_t element_size) const;
  Buffer pack_from_chunk(const uint8_t* chunk, size_t element_size) const;
  void unpack_to_memory(const uint8_t* packed, uint8_t* memory, size_t element_size) const;
  void unpack_to_chunk(const uint8_t* packed, uint8_t* chunk, size_t element_size) const;
};

// For a block of two axes or more whose elements follow each other in memory, from `memory_offset`. It takes a step for
// each plane of a chunk, where ChunkCutter takes one for each row. In the order of their origins.
std::vector<ChunkPlan> cut_block(const Coords& start, const Coords& count, const Coords& chunk, uint64_t memory_offset);

// Cuts spans of an array, counted in row-major order, at the borders of its chunks.
class ChunkCutter {
 public:
  ChunkCutter(std::span<const uint64_t> dims, const Coords& chunk);

  void add(uint64_t offset, uint64_t memory_offset, uint64_t length);
  // In the order of their origins.
  std::vector<ChunkPlan> finish();

 private:
  struct Axis {
    uint64_t size = 0;
    uint64_t chunk = 0;
    uint64_t chunks = 0;
    uint64_t folded = 1;  // the elements of the faster axes that it has taken in
    uint64_t at = 0;
  };

  ChunkPlan& plan_at(uint64_t index);

  size_t rank_;
  std::vector<Axis> axes_;
  std::vector<ChunkPlan> plans_;
  std::unordered_map<uint64_t, size_t> plan_by_index_;  // empty until there is a second
  uint64_t last_index_ = 0;
  size_t last_plan_ = 0;
};

}  // namespace hcompress::vol
