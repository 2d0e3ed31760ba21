#include <brotli/decode.h>
#include <brotli/encode.h>

#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  size_t size = out.size();
  const bool fits = BrotliEncoderCompress(level, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, in.size(), in.data(),
                                          &size, out.data()) == BROTLI_TRUE;
  return fits ? std::optional(size) : std::nullopt;
}

bool unpack(ByteView in, MutableBytes out) {
  size_t size = out.size();
  return BrotliDecoderDecompress(in.size(), in.data(), &size, out.data()) == BROTLI_DECODER_RESULT_SUCCESS &&
         size == out.size();
}

}  // namespace

const Codec kBrotli{if_encoding(pack), unpack, {1, 5, 9}};

}  // namespace hcompress::codecs
