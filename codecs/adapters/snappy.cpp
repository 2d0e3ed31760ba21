#include <snappy-c.h>

#include "codecs/adapters/adapters.h"
#include "codecs/base/scratch.h"

namespace hcompress::codecs {
namespace {

std::optional<size_t> pack(ByteView in, MutableBytes out, int /*level*/) {
  size_t size = snappy_max_compressed_length(in.size());
  Scratch result(size);
  if (snappy_compress(chars(in), in.size(), chars(result.bytes()), &size) != SNAPPY_OK) return std::nullopt;
  return copy_if_fits(result.bytes().first(size), out);
}

bool unpack(ByteView in, MutableBytes out) {
  size_t size = out.size();
  return snappy_uncompress(chars(in), in.size(), chars(out), &size) == SNAPPY_OK && size == out.size();
}

}  // namespace

const Codec kSnappy{if_encoding(pack), unpack, {}};

}  // namespace hcompress::codecs
