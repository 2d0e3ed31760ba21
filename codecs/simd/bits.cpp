// Bit packing: the bytes or values of a block keep only as many bits as the largest has.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/bits.cpp"
#include <hwy/foreach_target.h>

#include "codecs/simd/bits-inl.h"
#include "codecs/simd/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

uint8_t* pack(const uint8_t* bytes, size_t blocks, uint8_t* widths, uint8_t* packed) {
  for (size_t block = 0; block < blocks; ++block, bytes += kBlock) {
    uint64_t any =
        load<uint64_t>(bytes) | load<uint64_t>(bytes + 8) | load<uint64_t>(bytes + 16) | load<uint64_t>(bytes + 24);
    any |= any >> 32;
    any |= any >> 16;
    const int width = std::bit_width(static_cast<unsigned>(any | any >> 8) & 0xFFU);
    widths[block] = static_cast<uint8_t>(width);
    if (width > 0) pack_block(bytes, width, packed);
    packed += width * kBlock / 8;
  }
  return packed;
}

void unpack(const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* bytes) {
  for (size_t block = 0; block < blocks; packed += widths[block++] * kBlock / 8)
    unpack_block(packed, widths[block], bytes + block * kBlock);
}

// The bits that are set in any lane.
template <typename D>
HWY_INLINE uint64_t union_of([[maybe_unused]] D d, hn::Vec<D> v) {
#if HWY_TARGET == HWY_SCALAR
  return hn::ReduceMax(d, v);
#else
  using T = hn::TFromD<D>;
  if constexpr (HWY_MAX_LANES_D(D) * sizeof(T) > 8) {
    const hn::Half<D> half;
    return union_of(half, hn::Or(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  } else {
    uint64_t any = hn::GetLane(hn::BitCast(hn::Repartition<uint64_t, D>(), v));
    for (size_t shift = 32; shift >= 8 * sizeof(T); shift /= 2) any |= any >> shift;
    return static_cast<T>(any);
  }
#endif
}

template <typename T>
uint8_t* pack_as(const uint8_t* values, size_t blocks, uint8_t* widths, uint8_t* packed) {
  const hn::ScalableTag<T> d;
  for (size_t block = 0; block < blocks; ++block, values += kBlock * sizeof(T)) {
    auto any = hn::Zero(d);
#pragma GCC unroll 8
    for (size_t i = 0; i < kBlock; i += hn::Lanes(d)) any = hn::Or(any, zigzagged(get(d, values, i)));
    const uint64_t folded = union_of(d, any);
    const auto is_signed = static_cast<unsigned>(folded & 1);
    const auto width = static_cast<int>(std::bit_width(folded >> (1 - is_signed)));
    widths[block] = static_cast<uint8_t>(2 * width + is_signed);
    if (width == 0) continue;
    split_values<T>(values, kBlock, is_signed != 0, packed, kBlock);
    uint8_t* const top = packed + (width - 1) / 8 * kBlock;
    pack_block(top, (width - 1) % 8 + 1, top);
    packed += width * kBlock / 8;
  }
  return packed;
}

template <typename T>
void unpack_as(const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* values) {
  // The top column, and zeros for those above it.
  alignas(kBlock) std::array<uint8_t, kBlock * sizeof(T)> upper{};
  for (size_t block = 0; block < blocks; ++block, values += kBlock * sizeof(T)) {
    const size_t width = widths[block] / 2;
    const size_t whole = std::min(width / 8, sizeof(T) - 1);
    unpack_block(packed + whole * kBlock, static_cast<int>(width - 8 * whole), upper.data());
    std::array<const uint8_t*, sizeof(T)> columns;
    const std::array<uintptr_t, 2> origins{reinterpret_cast<uintptr_t>(upper.data()) - whole * kBlock,
                                           reinterpret_cast<uintptr_t>(packed)};
#pragma GCC unroll 8
    for (size_t c = 0; c < sizeof(T); ++c) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a branch on the width would often be mispredicted
      columns[c] = reinterpret_cast<const uint8_t*>(origins[c < whole ? 1 : 0] + c * kBlock);
    }
    merge_values<T>(columns.data(), 0, kBlock, widths[block] % 2 == 1, values);
    packed += width * kBlock / 8;
  }
}

uint8_t* pack_any(size_t width, const uint8_t* values, size_t blocks, uint8_t* widths, uint8_t* packed) {
  return with_type(width, [=]<typename T>(T) HWY_ATTR { return pack_as<T>(values, blocks, widths, packed); });
}

void unpack_any(size_t width, const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* values) {
  with_type(width, [=]<typename T>(T) HWY_ATTR { unpack_as<T>(packed, widths, blocks, values); });
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

uint8_t* pack_bits(const uint8_t* bytes, size_t blocks, uint8_t* widths, uint8_t* packed) {
  HWY_EXPORT_T(table, pack);
  return HWY_DYNAMIC_DISPATCH_T(table)(bytes, blocks, widths, packed);
}

void unpack_bits(const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* bytes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(unpack)(packed, widths, blocks, bytes);
}

uint8_t* pack_values(size_t width, const uint8_t* values, size_t blocks, uint8_t* widths, uint8_t* packed) {
  HWY_EXPORT_T(table, pack_any);
  return HWY_DYNAMIC_DISPATCH_T(table)(width, values, blocks, widths, packed);
}

void unpack_values(size_t width, const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* values) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(unpack_any)(width, packed, widths, blocks, values);
}

}  // namespace hcompress::codecs::simd
#endif
