#include <bzlib.h>

#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

// bzlib takes its input as char*, but only reads it.
char* input(ByteView in) { return const_cast<char*>(chars(in)); }

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  auto size = static_cast<unsigned>(out.size());
  const int status = BZ2_bzBuffToBuffCompress(chars(out), &size, input(in), in.size(), level, 0, 0);
  if (status == BZ_MEM_ERROR) throw std::bad_alloc();
  return status == BZ_OK ? std::optional<size_t>(size) : std::nullopt;
}

bool unpack(ByteView in, MutableBytes out) {
  auto size = static_cast<unsigned>(out.size());
  return BZ2_bzBuffToBuffDecompress(chars(out), &size, input(in), in.size(), 0, 0) == BZ_OK && size == out.size();
}

}  // namespace

const Codec kBzip2{if_encoding(pack), unpack, {1, 9, 9}};

}  // namespace hcompress::codecs
