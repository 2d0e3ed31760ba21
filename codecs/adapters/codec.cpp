#include "codecs/adapters/codec.h"

#include "codecs/adapters/adapters.h"
#include "codecs/base/errors.h"

namespace hcompress::codecs {
namespace {

std::optional<size_t> pack(ByteView in, MutableBytes out, int /*level*/) { return copy_if_fits(in, out); }

bool unpack(ByteView in, MutableBytes out) { return copy_if_fits(in, out) == out.size(); }

}  // namespace

const Codec kNone{pack, unpack, {}};

// In the place of the adapters that a build leaves out.
#ifdef HCOMPRESS_WITHOUT_ZLIB
const Codec kZlib{};
#endif
#ifdef HCOMPRESS_WITHOUT_LZ4
const Codec kLz4{};
const Codec kLz4Fast{};
const Codec kLz4Hc{};
#endif
#ifdef HCOMPRESS_WITHOUT_ZSTD
const Codec kZstd{};
#endif
#ifdef HCOMPRESS_WITHOUT_BROTLI
const Codec kBrotli{};
#endif
#ifdef HCOMPRESS_WITHOUT_BZIP2
const Codec kBzip2{};
#endif
#ifdef HCOMPRESS_WITHOUT_LZMA
const Codec kLzma{};
#endif
#ifdef HCOMPRESS_WITHOUT_SNAPPY
const Codec kSnappy{};
#endif
#ifdef HCOMPRESS_WITHOUT_BLOSC
const Codec kBlosc{};
#endif

const Codec& codec_of(CodecId id) {
  static constexpr std::array kCodecs{&kNone,  &kZlib, &kLz4,    &kLz4Fast, &kLz4Hc, &kZstd,   &kBrotli,
                                      &kBzip2, &kLzma, &kSnappy, &kBlosc,   &kAns,   &kBitpack};
  static_assert(kCodecs.size() == kCodecNames.size());
  const Codec& codec = *kCodecs.at(static_cast<size_t>(id));
  if (codec.decompress == nullptr) throw MissingCodec(name_of(id));
  return codec;
}

}  // namespace hcompress::codecs
