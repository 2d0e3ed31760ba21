// Adaptive binary arithmetic coding, which can spend a thousandth of a bit on a decision. docs/format.md defines it.
#pragma once

#include <array>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// How likely a 1 is. It is the mean of the decisions seen, and later of the last hundred or so.
class Odds {
 public:
  // In 65536ths; never 0.
  uint32_t of_one() const { return state_ >> 16 | 1; }

  void learn(bool bit) {
    const uint32_t seen = state_ & kSeen;
    const uint32_t chance = state_ & ~kSeen;
    const auto share = [seen](uint64_t of) { return static_cast<uint32_t>(of * kRates[seen] >> 16) & ~kSeen; };
    state_ = (bit ? chance + share(~chance) : chance - share(chance)) + std::min(seen + 1, kSeen);
  }

 private:
  static constexpr uint32_t kSeen = 127;
  static constexpr auto kRates = [] {
    std::array<uint16_t, kSeen + 1> rates{};
    for (size_t seen = 0; seen < rates.size(); ++seen) rates[seen] = static_cast<uint16_t>(131072 / (2 * seen + 3));
    return rates;
  }();

  uint32_t state_ = 1U << 31;  // the chance, with the count of decisions in its low bits
};

// The two directions have one interface, so that one piece of code can drive either: code() returns the decision.
class BinaryEncoder {
 public:
  static constexpr bool kEncodes = true;
  // A decision takes no more than this, and finish() as much as four.
  static constexpr size_t kMostBytes = 2;

  explicit BinaryEncoder(uint8_t* out) : begin_(out), next_(out) {}

  bool code(Odds& odds, bool bit) {
    const uint64_t ones = (range_ >> 16) * odds.of_one();
    odds.learn(bit);
    add(bit ? 0 : ones);
    range_ = bit ? ones : range_ - ones;
    if (range_ >> 32 == 0) [[unlikely]] {
      put_word();
      range_ <<= 32;
    }
    return bit;
  }

  size_t size() const { return next_ - begin_; }
  // After what it has written was moved there.
  void move_to(uint8_t* out) {
    next_ = out + size();
    begin_ = out;
  }

  // Returns the size. The decoder supplies zeros after the end, so this ends on the roundest number within range.
  size_t finish() {
    add((0 - low_) & (std::bit_floor(range_) - 1));
    put_word();
    put_word();
    while (next_ > begin_ && next_[-1] == 0) --next_;
    return size();
  }

 private:
  void add(uint64_t amount) {
    if (!__builtin_add_overflow(low_, amount, &low_)) [[likely]] {
      return;
    }
    for (uint8_t* byte = next_ - 1; ++*byte == 0;) --byte;
  }

  void put_word() {
    store(next_, __builtin_bswap32(static_cast<uint32_t>(low_ >> 32)));
    next_ += 4;
    low_ <<= 32;
  }

  uint8_t* begin_;
  uint8_t* next_;
  uint64_t low_ = 0;
  uint64_t range_ = UINT64_MAX;
};

// Any bytes decode to something.
class BinaryDecoder {
 public:
  static constexpr bool kEncodes = false;

  explicit BinaryDecoder(ByteView in) : rest_(in) {
    take_word();
    take_word();
  }

  bool code(Odds& odds, bool /*unknown*/) {
    const uint64_t ones = (range_ >> 16) * odds.of_one();
    const bool bit = value_ < ones;
    odds.learn(bit);
    if (!bit) value_ -= ones;
    range_ = bit ? ones : range_ - ones;
    if (range_ >> 32 == 0) [[unlikely]] {
      take_word();
      range_ <<= 32;
    }
    return bit;
  }

  bool at_end() const { return rest_.empty(); }

 private:
  void take_word() {
    const size_t size = std::min<size_t>(4, rest_.size());
    for (size_t i = 0; i < 4; ++i) value_ = value_ << 8 | (i < size ? rest_[i] : 0);
    rest_ = rest_.subspan(size);
  }

  ByteView rest_;
  uint64_t value_ = 0;
  uint64_t range_ = UINT64_MAX;
};

}  // namespace hcompress::codecs
