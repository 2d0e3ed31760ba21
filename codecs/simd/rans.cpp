// Range ANS with interleaved states in [2^15, 2^31), which move 16 bits at a time.
#include "codecs/simd/with_avx512.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/simd/rans.cpp"
#include <hwy/foreach_target.h>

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

// No CPU divides vectors of integers. A quotient is below 2^21, so the floats' one is off by less than a quarter, and
// with a half taken off it is right or one too small.
HWY_INLINE hn::Vec<Tag> rough_quotient(hn::Vec<Tag> state, hn::Vec<Tag> frequency) {
  const hn::RebindToFloat<Tag> df;
  const auto quotient = hn::Div(hn::ConvertTo(df, state), hn::ConvertTo(df, frequency));
  return hn::ConvertInRangeTo(Tag(), hn::Sub(quotient, hn::Set(df, 0.5F)));
}

template <typename D, size_t kLanes>
using Vectors = std::array<hn::Vec<D>, kLanes / kVector>;

// A step's latency is long, so each of its phases runs on all the vectors before the next begins.
template <size_t kLanes, typename Body>
HWY_INLINE void each_vector(const Body& body) {
#pragma GCC unroll 8
  for (size_t v = 0; v < kLanes / kVector; ++v) body(v);
}

// The order in which the decoder takes words, so that the first vector to need them is the first to be ready.
template <size_t kLanes, typename Body>
HWY_INLINE void each_vector_down(const Body& body) {
  each_vector<kLanes>([&](size_t done) HWY_ATTR { body(kLanes / kVector - 1 - done); });
}

// Broadcasts and blends: the gather instruction is microcoded on many CPUs, and holds up everything around it.
template <typename D, typename Index>
HWY_INLINE hn::Vec<D> entries_at(D d, const uint32_t* table, const Index* slots) {
#if HWY_MAX_BYTES >= 32
  const hn::Repartition<uint64_t, D> pairs;
  const auto pair = [&](size_t i) HWY_ATTR {
    return hn::BitCast(pairs, hn::OddEven(hn::Set(d, table[slots[i + 1]]), hn::Set(d, table[slots[i]])));
  };
  return hn::BitCast(d, hn::ConcatUpperLower(pairs, hn::OddEven(pair(6), pair(4)), hn::OddEven(pair(2), pair(0))));
#else
  std::array<uint32_t, kVector> entries;
  for (size_t i = 0; i < kVector; ++i) entries[i] = table[slots[i]];
  return hn::LoadU(d, entries.data());
#endif
}

// With `kTakesTurns` there is a second set of states, and the sets take turns, so that one step need not wait for the
// last.
template <typename D, size_t kLanes, bool kTakesTurns>
class States {
 public:
  HWY_INLINE explicit States(const uint32_t* stored) {
    each_vector<kLanes>([&](size_t v) HWY_ATTR {
      now[v] = hn::BitCast(D(), hn::LoadU(Unsigned(), stored + v * kVector));
      if constexpr (kTakesTurns) next_[v] = hn::BitCast(D(), hn::LoadU(Unsigned(), stored + kLanes + v * kVector));
    });
  }
  HWY_INLINE void store(uint32_t* stored) const {
    each_vector<kLanes>([&](size_t v) HWY_ATTR {
      hn::StoreU(hn::BitCast(Unsigned(), now[v]), Unsigned(), stored + v * kVector);
      if constexpr (kTakesTurns)
        hn::StoreU(hn::BitCast(Unsigned(), next_[v]), Unsigned(), stored + kLanes + v * kVector);
    });
  }
  HWY_INLINE void turn() {
    if constexpr (kTakesTurns) {
      each_vector<kLanes>([&](size_t v) HWY_ATTR {
        const auto waiting = next_[v];
        next_[v] = now[v];
        now[v] = waiting;
      });
    }
  }

  Vectors<D, kLanes> now;

 private:
  using Unsigned = hn::RebindToUnsigned<D>;
  Vectors<D, kLanes> next_;
};

template <size_t kLanes, bool kTakesTurns>
uint8_t* encode_lanes(const Rans& rans, const uint8_t* bytes, size_t blocks, const uint8_t* selectors, uint8_t* words) {
  const Tag d;
  const hn::RebindToUnsigned<Tag> du;

  const hn::Rebind<uint16_t, Tag> d16;
  const int precision = rans.precision;
  const int spill_shift = 31 - precision;
  const auto slots = hn::Set(d, 1 << rans.precision);
  const uint32_t* const tables = rans.tables;
  States<Tag, kLanes, kTakesTurns> sets(rans.states);
  auto& states = sets.now;

  for (size_t block = blocks; block-- > 0;) {
    if (selectors[block] == kSkippedBlock) continue;
    const uint32_t* const table = tables + (selectors[block] - size_t{1}) * 256;
    for (size_t step = kBlock / kLanes; step-- > 0;) {
      const uint8_t* const symbols = bytes + block * kBlock + step * kLanes;
      Vectors<Tag, kLanes> entries;
      Vectors<Tag, kLanes> frequencies;
      Vectors<Tag, kLanes> quotients;
      each_vector<kLanes>([&](size_t v) HWY_ATTR {
        entries[v] = hn::BitCast(d, entries_at(du, table, symbols + v * kVector));
        frequencies[v] = hn::And(entries[v], hn::Set(d, 0xFFFF));
      });
      const auto before = states;
      std::array<hn::Mask<Tag>, kLanes / kVector> keeps;
      each_vector<kLanes>([&](size_t v) HWY_ATTR {
        keeps[v] = hn::Lt(hn::ShiftRightSame(states[v], spill_shift), frequencies[v]);
        states[v] = hn::IfThenElse(keeps[v], states[v], hn::ShiftRight<16>(states[v]));
        quotients[v] = rough_quotient(states[v], frequencies[v]);
      });
      each_vector<kLanes>([&](size_t v) HWY_ATTR {
        const size_t spills = hn::BitsFromMask(d, keeps[v]) ^ ((1U << kVector) - 1);
        put(d16, squeeze(hn::TruncateTo(d16, hn::BitCast(du, before[v])), spills), words, 0);
        words += 2 * std::popcount(spills);
      });
      each_vector<kLanes>([&](size_t v) HWY_ATTR {
        // The new state is quotient * slots + remainder + start.
        const auto remainder = hn::Sub(states[v], hn::Mul(quotients[v], frequencies[v]));
        const auto unused = hn::Sub(slots, frequencies[v]);
        const auto rough = hn::Add(hn::ShiftLeftSame(quotients[v], precision), hn::ShiftRight<16>(entries[v]));
        states[v] = hn::Add(hn::Add(rough, remainder), hn::IfThenZeroElse(hn::Lt(remainder, frequencies[v]), unused));
      });
      sets.turn();
    }
  }
  sets.store(rans.states);
  return words;
}

template <size_t kLanes, bool kTakesTurns>
const uint8_t* decode_lanes(const Rans& rans, const uint8_t* begin, const uint8_t* end, const uint8_t* selectors,
                            size_t blocks, uint8_t skipped_symbol, uint8_t* bytes) {
  const Tag di;
  const hn::RebindToUnsigned<Tag> d;
  const hn::Rebind<uint8_t, Tag> d8;
  const hn::Rebind<uint16_t, Tag> d16;
  const int precision = rans.precision;
  const uint32_t* const tables = rans.tables;
  const auto slot_mask = hn::Set(d, (1U << precision) - 1);
  States<hn::RebindToUnsigned<Tag>, kLanes, kTakesTurns> sets(rans.states);
  auto& states = sets.now;

  for (size_t block = 0; block < blocks; ++block, bytes += kBlock) {
    if (selectors[block] == kSkippedBlock) {
      std::memset(bytes, skipped_symbol, kBlock);
      continue;
    }
    const uint32_t* const table = tables + ((selectors[block] - size_t{1}) << precision);
    for (size_t step = 0; step < kBlock / kLanes; ++step) {
      sets.turn();
      std::array<uint32_t, kLanes> slots;
      each_vector_down<kLanes>([&](size_t v)
                                   HWY_ATTR { hn::StoreU(hn::And(states[v], slot_mask), d, &slots[v * kVector]); });
      asm("" : "+m"(slots));  // or the compiler extracts them from the vectors one by one, which is slower
      Vectors<decltype(d), kLanes> entries;
      each_vector_down<kLanes>([&](size_t v) HWY_ATTR { entries[v] = entries_at(d, table, &slots[v * kVector]); });
      std::array<hn::Mask<decltype(d)>, kLanes / kVector> refills;
      std::array<size_t, kLanes / kVector> refill_bits;
      each_vector_down<kLanes>([&](size_t v) HWY_ATTR {
        const auto high = hn::ShiftRightSame(states[v], precision);
        const auto bias = hn::Add(hn::And(hn::ShiftRight<8>(entries[v]), hn::Set(d, 0xFFF)), high);
        states[v] = hn::Add(hn::Mul(hn::ShiftRight<20>(entries[v]), high), bias);
        refills[v] = hn::RebindMask(d, hn::Lt(hn::BitCast(di, states[v]), hn::Set(di, kLowestState)));
        refill_bits[v] = hn::BitsFromMask(d, refills[v]);
      });
      each_vector_down<kLanes>([&](size_t v) HWY_ATTR {
        end -= 2 * std::popcount(refill_bits[v]);
        const auto words = hn::PromoteTo(d, spread(get(d16, end, 0), refill_bits[v]));
        states[v] = hn::IfThenElse(refills[v], hn::Or(hn::ShiftLeft<16>(states[v]), words), states[v]);
      });
      each_vector<kLanes>([&](size_t v) HWY_ATTR {
        hn::StoreU(hn::TruncateTo(d8, entries[v]), d8, bytes + step * kLanes + v * kVector);
      });
      if (end < begin) return nullptr;
    }
  }
  sets.store(rans.states);
  return end;
}

uint8_t* encode(const Rans& rans, const uint8_t* bytes, size_t blocks, const uint8_t* selectors, uint8_t* words) {
  constexpr std::array kByLanes{encode_lanes<8, false>, encode_lanes<8, true>, encode_lanes<32, false>,
                                encode_lanes<32, true>};
  return kByLanes[std::countr_zero(rans.lanes / 8)](rans, bytes, blocks, selectors, words);
}

const uint8_t* decode(const Rans& rans, const uint8_t* begin, const uint8_t* end, const uint8_t* selectors,
                      size_t blocks, uint8_t skipped_symbol, uint8_t* bytes) {
  constexpr std::array kByLanes{decode_lanes<8, false>, decode_lanes<8, true>, decode_lanes<32, false>,
                                decode_lanes<32, true>};
  return kByLanes[std::countr_zero(rans.lanes / 8)](rans, begin, end, selectors, blocks, skipped_symbol, bytes);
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
