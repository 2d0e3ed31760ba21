// The libraries that find matches, each made to give blocks that any others may follow.
#pragma once

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// All append whole bytes, and refer to nothing before `bytes`, which is under 2 GiB.
void write_stored(ByteView bytes, bool is_last, Buffer& out);
// ISA-L.
void match_quickly(ByteView bytes, bool is_last, Buffer& out);
// libdeflate, at its own level from 1 to 12.
void match_thoroughly(ByteView bytes, int level, bool is_last, Buffer& out);

}  // namespace hcompress::codecs
