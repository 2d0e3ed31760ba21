// Included first by the kernels that gain from AVX-512: from its masks, which compress and expand lanes, or its width.
// Only the CPUs from Ice Lake and Zen 4 on get it, since the earlier ones slow their clock for it.
#pragma once

#if defined(__x86_64__) && defined(__linux__) && defined(HWY_COMPILE_ALL_ATTAINABLE)
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (((HWY_AVX2 - 1) & ~HWY_AVX3_DL) | HWY_SSSE3)
#endif
