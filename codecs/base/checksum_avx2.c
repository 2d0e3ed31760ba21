/* Packaged builds of xxHash use SSE2 only, at half the speed. This is C so that no inline function compiled for AVX2
 * can be shared with the rest of the library. */
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t xxh3_avx2(const void* bytes, size_t size, uint64_t seed) { return XXH3_64bits_withSeed(bytes, size, seed); }
