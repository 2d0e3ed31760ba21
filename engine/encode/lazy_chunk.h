// A stored chunk whose sub-tasks are decoded as they are asked for.
#pragma once

#include "codecs/chunk/chunk.h"

namespace hcompress::engine {

class LazyChunk {
 public:
  // Throws unless the chunk holds exactly `size` bytes.
  LazyChunk(Buffer stored, size_t size);

  size_t stored_size() const { return stored_.size(); }
  bool is_complete() const;

  // Notes that these bytes are needed.
  void want(size_t offset, size_t length);
  // Decodes what is wanted and not yet in `elements`, which are the same each time.
  void decode_wanted(MutableBytes elements);

 private:
  enum class State : uint8_t { stored, wanted, decoded };

  Buffer stored_;
  codecs::ChunkReader reader_;
  std::vector<State> states_;
};

}  // namespace hcompress::engine
