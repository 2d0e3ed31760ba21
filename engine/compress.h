// Whole chunks, as the filter codes them: the result depends on the arguments alone.
#pragma once

#include <functional>

#include "codecs/bytes.h"
#include "codecs/layout.h"
#include "engine/options.h"

namespace hcompress::engine {

// The result never has the size of the chunk. All spread a large chunk over the worker pool, and may be called from a
// worker.
Buffer compress(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label = {});
// Puts the result where room_for(its size) says, which may be over the chunk: nothing fails, and the chunk is not read,
// after that call.
void compress(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label,
              const std::function<uint8_t*(size_t)>& room_for);

Buffer decompress(ByteView stored);
// Throws unless the chunk decodes to exactly out.size() bytes.
void decompress(ByteView stored, MutableBytes out);

}  // namespace hcompress::engine
