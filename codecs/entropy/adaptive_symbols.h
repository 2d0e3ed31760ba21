// Range ANS over 16 symbols, with frequencies that are counted as they go, and raw bits beside it.
#pragma once

#include <array>

#include "codecs/base/errors.h"
#include "codecs/base/scratch.h"

namespace hcompress::codecs {

class SymbolOdds {
 public:
  static constexpr size_t kSymbols = 16;
  static constexpr int kPrecision = 15;

  SymbolOdds() { share_slots(); }

  uint32_t start(size_t symbol) const { return starts_[symbol]; }
  uint32_t frequency(size_t symbol) const { return starts_[symbol + 1] - starts_[symbol]; }

  size_t symbol_at(uint32_t slot) const {
    using Halves = int16_t __attribute__((vector_size(16)));
    std::array<Halves, 2> starts;
    std::memcpy(starts.data(), starts_.data(), sizeof starts);
    const auto wanted = static_cast<int16_t>(slot);
    const auto beyond = std::bit_cast<std::array<uint64_t, 2>>(-(starts[0] > wanted) - (starts[1] > wanted));
    return kSymbols - 1 - ((beyond[0] + beyond[1]) * 0x0001000100010001 >> 48);
  }

  // The slots follow the counts at growing intervals, which keeps the work off the path from one symbol to the next.
  void learn(size_t symbol) {
    counts_[symbol] += kCountOfASymbol;
    if (--waiting_ == 0) [[unlikely]] {
      waiting_ = interval_ = std::min(interval_ + (interval_ + 1) / 2, kLongestInterval);
      share_slots();
    }
  }

 private:
  static constexpr uint32_t kCountOfASymbol = 16;
  static constexpr uint32_t kLongestInterval = 256;
  static constexpr uint32_t kLargestTotal = 1 << 17;

  [[gnu::noinline]] void share_slots() {
    uint32_t total = 0;
    for (const uint32_t count : counts_) total += count;
    const uint64_t share = (uint64_t{(1U << kPrecision) - kSymbols} << 32) / total;
    uint64_t running = 0;
    for (size_t symbol = 0; symbol < kSymbols; running += counts_[symbol++])
      starts_[symbol] = static_cast<uint16_t>((running * share >> 32) + symbol);
    starts_[kSymbols] = 1U << kPrecision;
    if (total < kLargestTotal) return;
    for (uint32_t& count : counts_) count -= count / 2;
  }

  std::array<uint16_t, kSymbols + 1> starts_;
  uint32_t waiting_ = 1;
  uint32_t interval_ = 1;
  std::array<uint32_t, kSymbols> counts_{24, 16, 12, 8, 6, 5, 4, 3, 3, 2, 2, 1, 1, 1, 1, 1};
};

inline constexpr uint64_t kLowestSymbolState = uint64_t{1} << 31;

class SymbolEncoder {
 public:
  // For at most so many symbols, and bytes of raw bits.
  SymbolEncoder(size_t symbols, size_t raw_bytes)
      : slot_memory_(symbols * sizeof(uint32_t)), raw_memory_(raw_bytes + sizeof pending_) {}

  void put(SymbolOdds& odds, size_t symbol) {
    *next_slots_++ = odds.start(symbol) << 16 | odds.frequency(symbol);
    odds.learn(symbol);
  }

  // `bits` has no more than `count`, which is at most 56.
  void put_bits(uint64_t bits, uint32_t count) {
    pending_ |= bits << pending_count_;
    pending_count_ += count;
    store(next_raw_, pending_);
    next_raw_ += pending_count_ / 8;
    pending_ >>= pending_count_ / 8 * 8;
    pending_count_ %= 8;
  }

  ByteView raw_bits() { return {raw_memory_.data(), next_raw_ + (pending_count_ > 0 ? 1 : 0)}; }

  size_t most_coded_size() { return 2 * (next_slots_ - slot_memory_.as<uint32_t>()) + 12; }
  // The symbols are coded last first, so that the decoder finds them in order.
  size_t code_symbols(uint8_t* out) {
    uint8_t* const end = out + most_coded_size();
    uint8_t* words = end;
    uint64_t state = kLowestSymbolState;
    for (const uint32_t* slots = next_slots_; slots > slot_memory_.as<uint32_t>();) {
      const uint32_t frequency = *--slots & 0xFFFF;
      const bool spills = state >> (63 - SymbolOdds::kPrecision) >= frequency;
      store(words - 4, static_cast<uint32_t>(state));
      words -= spills ? 4 : 0;
      state >>= spills ? 32 : 0;
      state = (state / frequency << SymbolOdds::kPrecision) + state % frequency + (*slots >> 16);
    }
    store(words -= 8, state);
    std::memmove(out, words, end - words);
    return end - words;
  }

 private:
  Scratch slot_memory_;
  Scratch raw_memory_;
  uint32_t* next_slots_ = slot_memory_.as<uint32_t>();
  uint8_t* next_raw_ = raw_memory_.data();
  uint64_t pending_ = 0;
  uint32_t pending_count_ = 0;
};

// Any bytes decode to something: beyond their end it finds zeros.
class SymbolDecoder {
 public:
  SymbolDecoder(ByteView coded, ByteView raw) : coded_(coded), raw_(raw), state_(word_at(coded, 0)) {}

  [[gnu::always_inline]] size_t take(SymbolOdds& odds) {
    const uint32_t slot = state_ % (1U << SymbolOdds::kPrecision);
    const size_t symbol = odds.symbol_at(slot);
    state_ = odds.frequency(symbol) * (state_ >> SymbolOdds::kPrecision) + slot - odds.start(symbol);
    const uint64_t refills = 0 - static_cast<uint64_t>(state_ < kLowestSymbolState);
    state_ = state_ << (refills & 32) | (static_cast<uint32_t>(word_at(coded_, coded_taken_)) & refills);
    coded_taken_ += refills & 4;
    odds.learn(symbol);
    return symbol;
  }

  [[gnu::always_inline]] uint64_t take_bits(uint32_t count) {
    const uint64_t bits = word_at(raw_, raw_taken_ / 8) >> raw_taken_ % 8 & ((uint64_t{1} << count) - 1);
    raw_taken_ += count;
    return bits;
  }

  bool at_end() const {
    return state_ == kLowestSymbolState && coded_taken_ == coded_.size() && (raw_taken_ + 7) / 8 == raw_.size();
  }

 private:
  [[gnu::always_inline]] static uint64_t word_at(ByteView bytes, uint64_t at) {
    if (at + 8 <= bytes.size()) [[likely]] {
      return load<uint64_t>(&bytes[at]);
    }
    uint64_t word = 0;
    for (uint64_t i = at; i < bytes.size(); ++i) word |= uint64_t{bytes[i]} << 8 * (i - at);
    return word;
  }

  ByteView coded_;
  ByteView raw_;
  uint64_t state_;
  uint64_t coded_taken_ = 8;
  uint64_t raw_taken_ = 0;  // bits
};

}  // namespace hcompress::codecs
