#include "codecs/checksum.h"

#include <xxhash.h>

#ifdef __x86_64__
extern "C" uint64_t xxh3_avx2(const void* bytes, size_t size, uint64_t seed);
#endif

namespace hcompress::codecs {

uint64_t xxh3(ByteView bytes, uint64_t seed) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return xxh3_avx2(bytes.data(), bytes.size(), seed);
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace hcompress::codecs
