#include <blosc.h>

#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

// BloscLZ without Blosc's shuffle, which is a transform of ours. The _ctx calls share no state between threads.
std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  if (out.size() < BLOSC_MAX_OVERHEAD) return std::nullopt;
  return if_positive(blosc_compress_ctx(level, BLOSC_NOSHUFFLE, 1, in.size(), in.data(), out.data(), out.size(),
                                        BLOSC_BLOSCLZ_COMPNAME, 0, 1));
}

bool unpack(ByteView in, MutableBytes out) {
  size_t size = 0;
  return blosc_cbuffer_validate(in.data(), in.size(), &size) == 0 && size == out.size() &&
         blosc_decompress_ctx(in.data(), out.data(), out.size(), 1) == static_cast<int>(size);
}

}  // namespace

const Codec kBlosc{if_encoding(pack), unpack, {3, 5, 9}};

}  // namespace hcompress::codecs
