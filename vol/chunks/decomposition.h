// The chunks of a contiguous dataset that several ranks write. A chunk that lies within one rank's block need not be
// sent to another, and each chunk of the job costs the ranks that index it some time.
#pragma once

#include "vol/chunks/geometry.h"

namespace hcompress::vol {

// What one rank writes.
struct Block {
  Coords start;
  Coords count;
};

struct SharedArray {
  Coords dims;
  size_t element_size = 0;
  uint64_t ranks = 1;
  size_t slab_bytes = kSlabBytes;  // a smaller one is a limit

  // Grows with the array and with the job, up to 32 MiB.
  size_t chunk_bytes() const;
  // Before any block is known. Ranks usually take equal parts of the slowest axis.
  Coords likely_chunk() const;
  // `present`, unless another one leaves notably less to send.
  Coords chunk_for(std::span<const Block> blocks, const Coords& present) const;
  // Of the blocks' elements, those in chunks of which another rank has more.
  double share_to_send(std::span<const Block> blocks, const Coords& chunk) const;
};

}  // namespace hcompress::vol
