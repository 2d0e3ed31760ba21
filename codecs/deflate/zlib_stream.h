// Streams of RFC 1950, as HDF5's deflate filter stores them.
#pragma once

#include <functional>
#include <optional>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// Calls a function with each index below a count, in any order and on any threads.
using ForEach = std::function<void(size_t count, const std::function<void(size_t)>&)>;

// `bytes` are that many byte columns, one after the other, each of which gets the kind of block that suits it. The
// level, from 0 to 9, stands for the size that zlib reaches with it.
Buffer write_zlib_stream(ByteView bytes, size_t columns, int level, const ForEach& for_each);
// Makes it five bytes longer.
void pad_zlib_stream(Buffer& stream);

// Throws DamagedChunk unless it holds exactly out.size() bytes. Like HDF5, it ignores what follows the stream.
void read_zlib_stream(ByteView stream, MutableBytes out);
// The length of the stream at the start of `bytes`, if it is whole and has the right checksum.
std::optional<size_t> zlib_stream_length(ByteView bytes);

}  // namespace hcompress::codecs
