// The chunk format of docs/format.md: a preamble, then sub-tasks that each decode alone.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "codecs/base/bytes.h"
#include "codecs/base/errors.h"
#include "codecs/values/layout.h"

namespace hcompress::codecs {

struct Recipe;

inline constexpr uint8_t kFormatVersion = 1;
// Sizes are 32-bit numbers, and a stored chunk with its overhead must fit HDF5's 32 bits too.
inline constexpr size_t kMaxChunkSize = (uint64_t{1} << 32) - (uint64_t{1} << 20);

// The header and the checksum. A payload is never larger than its slab.
inline constexpr size_t kSubTaskOverhead = 20;

// A run of whole elements within a chunk, in bytes. The last one of a chunk may end in a partial element.
struct Slab {
  size_t offset = 0;
  size_t length = 0;
};

inline constexpr size_t kSlabSize = size_t{1} << 20;
// The slabs depend on the arguments alone.
std::vector<Slab> cut_slabs(size_t size, const Layout& layout, size_t longest = kSlabSize);

struct SubTask {
  Slab slab;
  uint8_t codec = 0;
  uint8_t transform = 0;
  ByteView stored;  // header, payload and checksum
};

// A stored chunk is preamble() followed by sub-tasks that cover it in order.
class ChunkWriter {
 public:
  // `label` is stored for whoever reads the chunk, and means nothing to the decoder. `chunk` must outlive this.
  ChunkWriter(ByteView chunk, const Layout& layout, ByteView label = {});

  ByteView preamble() const { return preamble_; }
  // Appends one sub-task to `out`. Any thread may call it.
  void encode(Slab slab, const Recipe& recipe, Buffer& out) const {
    encode(slab.offset, chunk_.subspan(slab.offset, slab.length), recipe, out);
  }
  // The same, with `bytes` in the place of the chunk's own at `offset`.
  SubTask encode(size_t offset, ByteView bytes, const Recipe& recipe, Buffer& out) const;

 private:
  ByteView chunk_;
  std::vector<Field> fields_;
  std::vector<uint8_t> preamble_;
};

// Checks the structure of a stored chunk, which must outlive this. Throws DamagedChunk or PendingChunk.
class ChunkReader {
 public:
  explicit ChunkReader(ByteView stored);

  size_t raw_size() const { return raw_size_; }
  // Throws DamagedChunk unless that is the raw size.
  void require_size(size_t size) const;
  ByteView label() const { return label_; }
  const std::vector<SubTask>& subtasks() const { return subtasks_; }
  // Throws DamagedChunk unless the sub-task's checksum holds.
  void verify(const SubTask& subtask) const;
  void verify_all() const;
  // Verifies one sub-task and decodes it into `slab`, of subtask.slab.length bytes. Any thread may call it.
  void decode(const SubTask& subtask, MutableBytes slab) const;

 private:
  size_t raw_size_ = 0;
  ByteView preamble_;
  ByteView label_;
  std::vector<Field> fields_;
  std::vector<SubTask> subtasks_;
};

// Overwrites the head of a chunk whose bytes are still staged. No stored chunk is shorter than a marker.
using PendingToken = std::array<uint8_t, 16>;
using PendingMarker = std::array<uint8_t, 23>;
PendingMarker pending_marker(const PendingToken& token);
std::optional<PendingToken> pending_token(ByteView stored);

}  // namespace hcompress::codecs
