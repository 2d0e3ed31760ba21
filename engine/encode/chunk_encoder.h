// The one loop that encodes a chunk: cut into slabs, and on the executor round, choose and encode each.
#pragma once

#include "engine/encode/adaptive_slab.h"

namespace hcompress::engine {

// Without an adaptation, the bytes depend on the constructor's arguments alone, as the filter needs.
class ChunkEncoder {
 public:
  using RoomFor = std::function<uint8_t*(size_t)>;

  // The arguments must outlive this.
  ChunkEncoder(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label = {});

  // For the same chunk.
  ChunkEncoder with(const Options& options) const { return {chunk_, layout_, options, label_}; }
  const Options& options() const { return options_; }
  size_t slab_count() const { return slabs_.size(); }

  // Measures the time only if it adapts.
  EngineSeconds encode(const Adaptation* adaptation, const PieceSink& sink) const;

  // These two join the pieces, and take only an adaptation with a single level. The result never has the chunk's size.
  Buffer to_buffer(const Adaptation* adaptation = nullptr) const;
  // The room may be over the chunk: nothing fails, and the chunk is not read, after it is asked for.
  void write_to(const RoomFor& room_for, const Adaptation* adaptation = nullptr) const;

 private:
  ByteView chunk_;
  const codecs::Layout& layout_;
  const Options& options_;
  ByteView label_;
  codecs::ChunkWriter writer_;
  std::vector<codecs::Slab> slabs_;
};

// HDF5 keeps a chunk's filter mask when it is overwritten by one of the same size, and a program that has not loaded
// the filter stores chunks raw. So a stored chunk must never have the raw size, and this gives it a larger one.
Options without_codec(Options options);

}  // namespace hcompress::engine
