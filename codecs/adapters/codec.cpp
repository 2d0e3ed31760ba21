#include "codecs/adapters/codec.h"

#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

std::optional<size_t> pack(ByteView in, MutableBytes out, int /*level*/) { return copy_if_fits(in, out); }

bool unpack(ByteView in, MutableBytes out) { return copy_if_fits(in, out) == out.size(); }

}  // namespace

const Codec kNone{pack, unpack, {}};

const Codec& codec_of(CodecId id) {
  static constexpr std::array kCodecs{&kNone,  &kZlib, &kLz4,    &kLz4Fast, &kLz4Hc, &kZstd,   &kBrotli,
                                      &kBzip2, &kLzma, &kSnappy, &kBlosc,   &kAns,   &kBitpack};
  static_assert(kCodecs.size() == kCodecNames.size());
  return *kCodecs.at(static_cast<size_t>(id));
}

}  // namespace hcompress::codecs
