#include <lz4.h>
#include <lz4hc.h>

#include "codecs/adapters/adapters.h"
#include "codecs/base/scratch.h"

namespace hcompress::codecs {
namespace {

// The level is lz4's acceleration: higher is faster.
std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  return if_positive(
      LZ4_compress_fast(chars(in), chars(out), static_cast<int>(in.size()), static_cast<int>(out.size()), level));
}

std::optional<size_t> pack_hard(ByteView in, MutableBytes out, int level) {
  Scratch state(LZ4_sizeofStateHC());
  return if_positive(LZ4_compress_HC_extStateHC(state.data(), chars(in), chars(out), static_cast<int>(in.size()),
                                                static_cast<int>(out.size()), level));
}

bool unpack(ByteView in, MutableBytes out) {
  const int size = static_cast<int>(out.size());
  return LZ4_decompress_safe(chars(in), chars(out), static_cast<int>(in.size()), size) == size;
}

}  // namespace

const Codec kLz4{if_encoding(pack), unpack, {1, 1, 1}};
const Codec kLz4Fast{if_encoding(pack), unpack, {17, 9, 3}};
const Codec kLz4Hc{if_encoding(pack_hard), unpack, {3, 6, 12}};

}  // namespace hcompress::codecs
