#pragma once

#include <string>
#include <string_view>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// XXH3_64bits_withSeed.
uint64_t xxh3(ByteView bytes, uint64_t seed = 0);

// XXH3_128bits in 32 hexadecimal digits, which stand for `text` in a file name.
std::string digest(std::string_view text);

}  // namespace hcompress::codecs
