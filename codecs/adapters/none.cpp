#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

std::optional<size_t> pack(ByteView in, MutableBytes out, int /*level*/) { return copy_if_fits(in, out); }

bool unpack(ByteView in, MutableBytes out) { return copy_if_fits(in, out) == out.size(); }

}  // namespace

const Codec kNone{pack, unpack, {}};

}  // namespace hcompress::codecs
