#include "codecs/simd/stencil.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/stencil.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

void weigh(const uint32_t* values, std::span<const Tap> taps, uint32_t* sums) {
  const hn::CappedTag<uint32_t, kStencilBlock / 2> d;
  for (size_t i = 0; i < kStencilBlock; i += 2 * hn::Lanes(d)) {
    auto first = hn::Zero(d);
    auto second = hn::Zero(d);
    for (const Tap& tap : taps) {
      const uint32_t* const from = values + i - tap.lag;
      first = hn::MulAdd(hn::LoadU(d, from), hn::Set(d, tap.weight), first);
      second = hn::MulAdd(hn::LoadU(d, from + hn::Lanes(d)), hn::Set(d, tap.weight), second);
    }
    hn::StoreU(first, d, sums + i);
    hn::StoreU(second, d, sums + i + hn::Lanes(d));
  }
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void weigh_block(const uint32_t* values, std::span<const Tap> taps, uint32_t* sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(weigh)(values, taps, sums);
}

}  // namespace hcompress::codecs::simd
#endif
