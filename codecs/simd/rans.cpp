// Range ANS with interleaved states in [2^15, 2^31), which move 16 bits at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/rans.cpp"
#include <hwy/foreach_target.h>

#include <array>

#include "codecs/simd/common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hcompress::codecs::simd::HWY_NAMESPACE {
namespace {

using Tag = hn::CappedTag<int32_t, 8>;
constexpr size_t kVector = hn::MaxLanes(Tag());

void survey(const uint8_t* bytes, size_t blocks, uint16_t* sums) {
  const hn::CappedTag<uint8_t, kBlock> d;
  for (size_t block = 0; block < blocks; ++block, bytes += kBlock) {
    const auto first = hn::Set(d, bytes[0]);
    auto total = hn::SumsOf8(hn::Zero(d));
    bool uniform = true;
    for (size_t i = 0; i < kBlock; i += hn::Lanes(d)) {
      const auto v = hn::LoadU(d, bytes + i);
      total = hn::Add(total, hn::SumsOf8(v));
      uniform &= hn::AllTrue(d, hn::Eq(v, first));
    }
    sums[block] =
        static_cast<uint16_t>(hn::ReduceSum(hn::DFromV<decltype(total)>(), total) + (uniform ? kUniformBlock : 0));
  }
}

// No CPU divides vectors of integers. A quotient is below 2^22, so the float one is off by one at most.
HWY_INLINE hn::Vec<Tag> quotient(hn::Vec<Tag> state, hn::Vec<Tag> frequency) {
  const Tag d;
  const hn::RebindToFloat<Tag> df;
  const auto guess = hn::ConvertInRangeTo(d, hn::Div(hn::ConvertTo(df, state), hn::ConvertTo(df, frequency)));
  const auto remainder = hn::Sub(state, hn::Mul(guess, frequency));
  return hn::Sub(hn::Add(guess, hn::BroadcastSignBit(remainder)), hn::VecFromMask(d, hn::Ge(remainder, frequency)));
}

template <size_t kLanes>
uint8_t* encode_lanes(const Rans& rans, const uint8_t* bytes, size_t blocks, const uint8_t* selectors, uint8_t* words) {
  const Tag d;
  const hn::RebindToUnsigned<Tag> du;
  const hn::Rebind<uint8_t, Tag> d8;
  const hn::Rebind<uint16_t, Tag> d16;
  const int spill_shift = 31 - rans.precision;
  const auto slots = hn::Set(d, 1 << rans.precision);
  const auto* const tables = reinterpret_cast<const int32_t*>(rans.tables);
  std::array<hn::Vec<Tag>, kLanes / kVector> states;
  for (size_t v = 0; v < states.size(); ++v) states[v] = hn::BitCast(d, hn::LoadU(du, rans.states + v * kVector));

  for (size_t block = blocks; block-- > 0;) {
    if (selectors[block] == kSkippedBlock) continue;
    const int32_t* const table = tables + (selectors[block] - size_t{1}) * 256;
    for (size_t step = kBlock / kLanes; step-- > 0;) {
#pragma GCC unroll 8
      for (size_t v = 0; v < states.size(); ++v) {
        const uint8_t* const symbols = bytes + block * kBlock + step * kLanes + v * kVector;
        const auto entry = hn::GatherIndex(d, table, hn::PromoteTo(d, hn::LoadU(d8, symbols)));
        const auto frequency = hn::And(entry, hn::Set(d, 0xFFFF));
        auto state = states[v];
        const auto spills = hn::Ge(hn::ShiftRightSame(state, spill_shift), frequency);
        put(d16, hn::TruncateTo(d16, hn::BitCast(du, hn::Compress(state, spills))), words, 0);
        words += 2 * hn::CountTrue(d, spills);
        state = hn::IfThenElse(spills, hn::ShiftRight<16>(state), state);
        const auto skipped = hn::Mul(quotient(state, frequency), hn::Sub(slots, frequency));
        states[v] = hn::Add(hn::Add(state, hn::ShiftRight<16>(entry)), skipped);
      }
    }
  }
  for (size_t v = 0; v < states.size(); ++v) hn::StoreU(hn::BitCast(du, states[v]), du, rans.states + v * kVector);
  return words;
}

template <size_t kLanes>
const uint8_t* decode_lanes(const Rans& rans, const uint8_t* begin, const uint8_t* end, const uint8_t* selectors,
                            size_t blocks, uint8_t skipped_symbol, uint8_t* bytes) {
  const Tag di;
  const hn::RebindToUnsigned<Tag> d;
  const hn::Rebind<uint8_t, Tag> d8;
  const hn::Rebind<uint16_t, Tag> d16;
  const int precision = rans.precision;
  const uint32_t* const tables = rans.tables;
  const auto slot_mask = hn::Set(d, (1U << precision) - 1);
  std::array<hn::Vec<decltype(d)>, kLanes / kVector> states;
  for (size_t v = 0; v < states.size(); ++v) states[v] = hn::LoadU(d, rans.states + v * kVector);

  for (size_t block = 0; block < blocks; ++block, bytes += kBlock) {
    if (selectors[block] == kSkippedBlock) {
      std::memset(bytes, skipped_symbol, kBlock);
      continue;
    }
    const uint32_t* const table = tables + ((selectors[block] - size_t{1}) << precision);
    for (size_t step = 0; step < kBlock / kLanes; ++step) {
#pragma GCC unroll 8
      for (size_t done = 1; done <= states.size(); ++done) {
        const size_t v = states.size() - done;
        const auto entry = hn::GatherIndex(d, table, hn::BitCast(di, hn::And(states[v], slot_mask)));
        hn::StoreU(hn::TruncateTo(d8, entry), d8, bytes + step * kLanes + v * kVector);
        const auto high = hn::ShiftRightSame(states[v], precision);
        const auto bias = hn::Add(hn::And(hn::ShiftRight<8>(entry), hn::Set(d, 0xFFF)), high);
        const auto state = hn::Add(hn::Mul(hn::ShiftRight<20>(entry), high), bias);
        const auto refills = hn::RebindMask(d, hn::Lt(hn::BitCast(di, state), hn::Set(di, kLowestState)));
        end -= 2 * hn::CountTrue(d, refills);
        const auto words = hn::Expand(hn::PromoteTo(d, get(d16, end, 0)), refills);
        states[v] = hn::Or(hn::IfThenElse(refills, hn::ShiftLeft<16>(state), state), words);
      }
      if (end < begin) return nullptr;
    }
  }
  for (size_t v = 0; v < states.size(); ++v) hn::StoreU(states[v], d, rans.states + v * kVector);
  return end;
}

uint8_t* encode(const Rans& rans, const uint8_t* bytes, size_t blocks, const uint8_t* selectors, uint8_t* words) {
  return (rans.lanes == 8 ? encode_lanes<8> : encode_lanes<32>)(rans, bytes, blocks, selectors, words);
}

const uint8_t* decode(const Rans& rans, const uint8_t* begin, const uint8_t* end, const uint8_t* selectors,
                      size_t blocks, uint8_t skipped_symbol, uint8_t* bytes) {
  return (rans.lanes == 8 ? decode_lanes<8> : decode_lanes<32>)(rans, begin, end, selectors, blocks, skipped_symbol,
                                                                bytes);
}

}  // namespace
}  // namespace hcompress::codecs::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hcompress::codecs::simd {

void survey_blocks(const uint8_t* bytes, size_t blocks, uint16_t* sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(survey)(bytes, blocks, sums);
}

uint8_t* rans_encode(const Rans& rans, const uint8_t* bytes, size_t blocks, const uint8_t* selectors, uint8_t* words) {
  HWY_EXPORT_T(table, encode);
  return HWY_DYNAMIC_DISPATCH_T(table)(rans, bytes, blocks, selectors, words);
}

const uint8_t* rans_decode(const Rans& rans, const uint8_t* begin, const uint8_t* end, const uint8_t* selectors,
                           size_t blocks, uint8_t skipped_symbol, uint8_t* bytes) {
  HWY_EXPORT_T(table, decode);
  return HWY_DYNAMIC_DISPATCH_T(table)(rans, begin, end, selectors, blocks, skipped_symbol, bytes);
}

}  // namespace hcompress::codecs::simd
#endif
