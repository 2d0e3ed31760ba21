// The one interface to everything that compresses a stream of bytes.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// Stored in chunks: never renumber.
enum class CodecId : uint8_t {
  none = 0,
  zlib = 1,
  lz4 = 2,
  lz4fast = 3,
  lz4hc = 4,
  zstd = 5,
  brotli = 6,
  bzip2 = 7,
  lzma = 8,
  snappy = 9,
  blosc = 10,
  ans = 11,
  bitpack = 12,
};

inline constexpr std::array<std::string_view, 13> kCodecNames{
    "none", "zlib", "lz4", "lz4fast", "lz4hc", "zstd", "brotli", "bzip2", "lzma", "snappy", "blosc", "ans", "bitpack"};

inline std::string_view name_of(CodecId id) { return kCodecNames.at(static_cast<size_t>(id)); }

// These two see only how often a byte occurs; the others find repeated strings.
inline bool finds_matches(CodecId id) { return id != CodecId::none && id != CodecId::ans && id != CodecId::bitpack; }

inline bool codes_entropy(CodecId id) {
  return id == CodecId::zlib || id == CodecId::zstd || id == CodecId::brotli || id == CodecId::bzip2 ||
         id == CodecId::lzma || id == CodecId::ans;
}

// The library's own numbers for a quick, a middling and a thorough setting.
struct Levels {
  int quick = 0;
  int middling = 0;
  int thorough = 0;
};

// A codec holds no state, and any thread may call it.
struct Codec {
  // Returns the size of the result, or nothing if it does not fit `out`. `in` is neither empty nor over 1 GiB.
  std::optional<size_t> (*compress)(ByteView in, MutableBytes out, int level);
  // Returns whether `in` was valid and filled `out` exactly; it may throw DamagedChunk instead.
  bool (*decompress)(ByteView in, MutableBytes out);
  Levels levels;
};

// The level of `ans` for `fast`, and for a small stream that belongs to a large one: a few bytes more, for twice the
// speed.
inline constexpr int kHurriedAns = -1;

inline constexpr size_t kLargestCodecInput = size_t{1} << 30;

// Throws MissingCodec for one that this build leaves out.
const Codec& codec_of(CodecId id);

// Blosc calls getenv as it compresses, which may crash unless the program is waiting for us and so cannot call setenv.
constexpr bool reads_environment(CodecId codec) { return codec == CodecId::blosc; }

}  // namespace hcompress::codecs
