#include <zlib.h>

#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  uLongf size = out.size();
  const int status = compress2(out.data(), &size, in.data(), in.size(), level);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  return status == Z_OK ? std::optional<size_t>(size) : std::nullopt;
}

bool unpack(ByteView in, MutableBytes out) {
  uLongf size = out.size();
  return uncompress(out.data(), &size, in.data(), in.size()) == Z_OK && size == out.size();
}

}  // namespace

const Codec kZlib{if_encoding(pack), unpack, {1, 4, 9}};

}  // namespace hcompress::codecs
