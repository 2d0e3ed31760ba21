// Writes to parts of a chunk, kept as they came until they can be merged.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "vol/chunks/chunk_plan.h"

namespace hcompress::vol {

// Orders the writes of different ranks. A single process keeps its own in order, and stamps them all 0.
using Stamp = uint64_t;

struct PartialWrite {
  Stamp stamp = 0;
  Run run;
  const uint8_t* values = nullptr;
};

// Each partial write is its stamp, its run and its values. With an element size of 0 it records the places alone.
class PartialWriteLog {
 public:
  PartialWriteLog() = default;
  // Takes what bytes() gave.
  explicit PartialWriteLog(Buffer bytes) : bytes_(std::move(bytes)) {}
  // One partial write that is the whole chunk, whose values are yet to be set.
  PartialWriteLog(size_t chunk_elements, size_t element_size);

  // For changing them in place. Empty unless the log is that one partial write.
  MutableBytes whole_chunk(size_t chunk_elements, size_t element_size);
  void append(Stamp stamp, const ChunkPlan& plan, const uint8_t* packed, size_t element_size);
  ByteView bytes() const { return bytes_; }
  size_t memory() const { return bytes_.capacity(); }

 private:
  Buffer bytes_;
  std::optional<size_t> last_;  // where the partial write starts that was last appended
};

// Appends to `partials`, which point into `log`. Throws unless every partial write lies within a chunk of
// `chunk_elements`.
void parse_partial_writes(ByteView log, size_t element_size, size_t chunk_elements,
                          std::vector<PartialWrite>& partials);
// Applies the partial writes stamped `since` or later, newest last.
void apply_partial_writes(std::vector<PartialWrite>& partials, Stamp since, size_t element_size, MutableBytes chunk);

// One flag for each element of a chunk.
class ElementMask {
 public:
  explicit ElementMask(size_t chunk_elements) : flags_(chunk_elements) {}

  void set(std::span<const PartialWrite> partials, bool value);
  bool touches(const ChunkPlan& plan) const;
  size_t count() const;

 private:
  std::vector<uint8_t> flags_;
};

}  // namespace hcompress::vol
