#include "codecs/base/checksum.h"

#include <xxhash.h>
#include <array>
#include <cinttypes>
#include <cstdio>

// A build with xxHash's header alone has no checksum_avx2.c.
#if defined(__x86_64__) && !defined(XXH_INLINE_ALL)
#define HCOMPRESS_XXH3_AVX2
extern "C" uint64_t xxh3_avx2(const void* bytes, size_t size, uint64_t seed);
#endif

namespace hcompress::codecs {

uint64_t xxh3(ByteView bytes, uint64_t seed) {
#ifdef HCOMPRESS_XXH3_AVX2
  if (__builtin_cpu_supports("avx2")) return xxh3_avx2(bytes.data(), bytes.size(), seed);
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  std::array<char, 33> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digits.data();
}

}  // namespace hcompress::codecs
