#pragma once

#include "codecs/adapters/codec.h"

namespace hcompress::codecs {

extern const Codec kZlib;
extern const Codec kLz4;
extern const Codec kLz4Fast;
extern const Codec kLz4Hc;
extern const Codec kZstd;
extern const Codec kBrotli;
extern const Codec kBzip2;
extern const Codec kLzma;
extern const Codec kSnappy;
extern const Codec kBlosc;
extern const Codec kAns;
extern const Codec kBitpack;

// A build that only decodes does not link the libraries' encoders.
constexpr decltype(Codec::compress) if_encoding([[maybe_unused]] decltype(Codec::compress) compress) {
#ifdef HCOMPRESS_DECODE_ONLY
  return nullptr;
#else
  return compress;
#endif
}

// For the libraries that take bytes as char.
inline const char* chars(ByteView bytes) { return reinterpret_cast<const char*>(bytes.data()); }
inline char* chars(MutableBytes bytes) { return reinterpret_cast<char*>(bytes.data()); }

// For those that return a size, or a number below 1 on failure.
inline std::optional<size_t> if_positive(int size) { return size > 0 ? std::optional<size_t>(size) : std::nullopt; }

// For those that cannot be told to stop at the end of `out`.
inline std::optional<size_t> copy_if_fits(ByteView result, MutableBytes out) {
  if (result.size() > out.size()) return std::nullopt;
  std::ranges::copy(result, out.begin());
  return result.size();
}

}  // namespace hcompress::codecs
