// Helpers of the kernels. Highway includes this once for each target, hence the unusual guard.
#if defined(HCOMPRESS_SIMD_COMMON_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HCOMPRESS_SIMD_COMMON_INL_H
#undef HCOMPRESS_SIMD_COMMON_INL_H
#else
#define HCOMPRESS_SIMD_COMMON_INL_H
#endif

#include <hwy/highway.h>

#include <array>

#include "codecs/base/bytes.h"
#include "codecs/simd/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(!kIsBigEndian || HWY_TARGET == HWY_SCALAR, "a vector is loaded from bytes in the machine's order");

// Calls body(T{}) with the unsigned type of that width.
template <typename Body>
HWY_INLINE auto with_wide_type(size_t width, const Body& body) {
  return width == 4 ? body(uint32_t{}) : body(uint64_t{});
}

template <typename Body>
HWY_INLINE auto with_type(size_t width, const Body& body) {
  if (width == 1) return body(uint8_t{});
  if (width == 2) return body(uint16_t{});
  return with_wide_type(width, body);
}

// Values are addressed as bytes, since a stream within a chunk starts anywhere.
template <typename D>
HWY_INLINE hn::Vec<D> get(D d, const uint8_t* values, size_t index) {
  hn::Vec<D> v = hn::Zero(d);
  if constexpr (HWY_MAX_LANES_D(D) == 1) {
    v = hn::Set(d, load<hn::TFromD<D>>(values + index * sizeof(hn::TFromD<D>)));
  } else {
    v = hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), values + index * sizeof(hn::TFromD<D>)));
  }
  return v;
}

template <typename D>
HWY_INLINE void put(D /*d*/, hn::Vec<D> v, uint8_t* values, size_t index) {
  if constexpr (HWY_MAX_LANES_D(D) == 1) {
    store(values + index * sizeof(hn::TFromD<D>), hn::GetLane(v));
  } else {
    const hn::Repartition<uint8_t, D> bytes;
    hn::StoreU(hn::BitCast(bytes, v), bytes, values + index * sizeof(hn::TFromD<D>));
  }
}

// Calls body(d, i) on whole vectors of [begin, end), and on single lanes for the rest.
template <typename T, size_t kMostLanes = 64, typename Body>
HWY_INLINE void upwards(size_t begin, size_t end, const Body& body) {
  const hn::CappedTag<T, kMostLanes> d;
  size_t i = begin;
  for (; i + hn::Lanes(d) <= end; i += hn::Lanes(d)) body(d, i);
  for (; i < end; ++i) body(hn::CappedTag<T, 1>(), i);
}

// The same calls in the opposite order.
template <typename T, size_t kMostLanes = 64, typename Body>
HWY_INLINE void downwards(size_t begin, size_t end, const Body& body) {
  const hn::CappedTag<T, kMostLanes> d;
  size_t i = end;
  while ((i - begin) % hn::Lanes(d) != 0) body(hn::CappedTag<T, 1>(), --i);
  while (i > begin) body(d, i -= hn::Lanes(d));
}

// For each mask of kLanes lanes, each of kParts parts: where each part comes from when the masked lanes are packed, or
// else unpacked.
template <size_t kLanes, size_t kParts, bool kPacks>
inline constexpr auto kShuffles = [] {
  std::array<std::array<uint8_t, kLanes * kParts>, size_t{1} << kLanes> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    for (size_t part = 0, packed = 0; part < kLanes * kParts; ++part) {
      if ((mask >> (part / kParts) & 1) == 0) continue;
      table[mask][kPacks ? packed : part] = static_cast<uint8_t>(kPacks ? part : packed);
      ++packed;
    }
  }
  return table;
}();

template <bool kPacks, typename V>
HWY_INLINE V shuffle_by_mask(V v, size_t bits) {
  using D = hn::DFromV<V>;
  constexpr size_t kLanes = HWY_MAX_LANES_D(D);
  constexpr size_t kWidth = sizeof(hn::TFromD<D>);
  if constexpr (kLanes == 1) {
    return v;
  } else if constexpr (kLanes * kWidth <= 16) {
    const hn::Repartition<uint8_t, D> bytes;
    const auto indices = hn::LoadU(bytes, kShuffles<kLanes, kWidth, kPacks>[bits].data());
    return hn::BitCast(D(), hn::TableLookupBytes(hn::BitCast(bytes, v), indices));
  } else {
    const hn::Repartition<uint32_t, D> words;
    const auto indices =
        hn::LoadU(hn::Rebind<uint8_t, decltype(words)>(), kShuffles<kLanes, kWidth / 4, kPacks>[bits].data());
    return hn::BitCast(
        D(), hn::TableLookupLanes(hn::BitCast(words, v), hn::IndicesFromVec(words, hn::PromoteTo(words, indices))));
  }
}

template <typename V>
HWY_INLINE auto mask_of(size_t bits) {
  return hn::LoadMaskBits(hn::DFromV<V>(), reinterpret_cast<const uint8_t*>(&bits));
}

// hn::Compress and hn::Expand, but with anything in the other lanes. `bits` are those of the mask. Before AVX-512,
// Highway's own are several times slower under GCC, which copies a table of theirs to the stack at every call.
template <typename V>
HWY_INLINE V squeeze(V v, size_t bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  // Highway has no such instruction for four lanes of 8 bytes.
  if constexpr (sizeof(hn::TFromV<V>) < 8)
    return hn::Compress(v, mask_of<V>(bits));
  else
#endif
    return shuffle_by_mask<true>(v, bits);
}

template <typename V>
HWY_INLINE V spread(V packed, size_t bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  return hn::Expand(packed, mask_of<V>(bits));
#else
  return shuffle_by_mask<false>(packed, bits);
#endif
}

// All ones in the lanes whose top bit is set.
template <typename V>
HWY_INLINE V sign_mask(V v) {
  const hn::DFromV<V> d;
  return hn::BitCast(d, hn::BroadcastSignBit(hn::BitCast(hn::RebindToSigned<decltype(d)>(), v)));
}

// The place of each lane's leading one, or 0. The top bit must be clear.
template <typename V>
HWY_INLINE V highest_bit(V v) {
  const hn::DFromV<V> d;
  v = hn::Or(v, hn::Set(d, 1));
  if constexpr (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 && HWY_TARGET != HWY_SCALAR && sizeof(hn::TFromV<V>) == 4) {
    // A float's exponent. The bit after the leading one is cleared, or the conversion could round up.
    const auto bits = hn::BitCast(hn::RebindToSigned<decltype(d)>(), hn::AndNot(hn::ShiftRight<1>(v), v));
    const auto as_float = hn::ConvertTo(hn::RebindToFloat<decltype(d)>(), bits);
    return hn::Sub(hn::ShiftRight<23>(hn::BitCast(d, as_float)), hn::Set(d, 127));
  } else {
    return hn::HighestSetBitIndex(v);
  }
}

template <typename V>
HWY_INLINE V reordered(V v, uint64_t flip) {
  return hn::Xor(v, hn::And(sign_mask(v), hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(flip))));
}

template <typename V>
HWY_INLINE V zigzagged(V v) {
  return hn::Xor(hn::Add(v, v), sign_mask(v));
}

template <typename V>
HWY_INLINE V unzigzagged(V v) {
  const hn::DFromV<V> d;
  return hn::Xor(hn::ShiftRight<1>(v), hn::Sub(hn::Zero(d), hn::And(v, hn::Set(d, 1))));
}

}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
