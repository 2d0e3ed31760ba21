#pragma once

#include "codecs/bytes.h"

namespace hcompress::codecs {

// XXH3_64bits_withSeed.
uint64_t xxh3(ByteView bytes, uint64_t seed);

}  // namespace hcompress::codecs
