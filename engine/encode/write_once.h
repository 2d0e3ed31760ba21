// For a chunk that will not be read, changed and written again, so that an error bound needs no grid.
#pragma once

#include "engine/encode/compress.h"

namespace hcompress::engine {

// As compress(). Under `archive`, floats with an abs_error are also coded as wavelets, and the smaller result stays.
Buffer compress_once(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label = {});

}  // namespace hcompress::engine
