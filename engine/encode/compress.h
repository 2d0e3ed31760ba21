// Whole chunks, as the filter codes them: the result depends on the arguments alone.
#pragma once

#include "codecs/base/bytes.h"
#include "codecs/values/layout.h"
#include "engine/options/options.h"

namespace hcompress::engine {

// The result never has the size of the chunk. All spread a large chunk over the worker pool, and may be called from a
// worker.
Buffer compress(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label = {});
Buffer decompress(ByteView stored);
// Throws unless the chunk decodes to exactly out.size() bytes.
void decompress(ByteView stored, MutableBytes out);

}  // namespace hcompress::engine
