// Variable-length integers, and the one reader of stored or sent bytes, which cannot run past their end.
#pragma once

#include "codecs/base/bytes.h"
#include "codecs/base/errors.h"

namespace hcompress::codecs {

// Seven bits a byte, least significant first; the top bit says that more follow.
template <typename Bytes>
void append_varint(Bytes& out, uint64_t value) {
  const auto put = [&out](uint64_t byte) {
    out.resize(out.size() + 1);
    *(out.end() - 1) = static_cast<uint8_t>(byte);
  };
  for (; value >= 0x80; value >>= 7) put(value | 0x80);
  put(value);
}

// 0, -1, 1, -2, 2, ... become 0, 1, 2, 3, 4, ...
constexpr uint32_t zigzag(int32_t value) {
  return static_cast<uint32_t>(value) << 1 ^ static_cast<uint32_t>(value >> 31);
}
constexpr int32_t unzigzag(uint32_t folded) { return static_cast<int32_t>(folded >> 1 ^ (0 - (folded & 1))); }

class ByteReader {
 public:
  // Must throw.
  using Refuse = void (*)(const char* cause);

  explicit ByteReader(
      ByteView bytes = {}, Refuse refuse = [](const char* cause) { throw DamagedChunk(cause); })
      : rest_(bytes), refuse_(refuse) {}

  ByteView rest() const { return rest_; }
  bool at_end() const { return rest_.empty(); }

  ByteView take(uint64_t count) {
    require(count <= rest_.size(), "it ends too early");
    const ByteView taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  uint8_t byte() { return take(1)[0]; }

  template <typename T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }

  void require(bool holds, const char* cause) const {
    if (holds) [[likely]] {
      return;
    }
    refuse_(cause);
    __builtin_unreachable();
  }

  uint64_t varint(uint64_t most = UINT64_MAX) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      require(shift < 64, "a number is too long");
      const uint8_t next = byte();
      value |= uint64_t{next & 0x7FU} << shift;
      if (next < 0x80) break;
    }
    require(value <= most, "a number is out of range");
    return value;
  }

 private:
  ByteView rest_;
  Refuse refuse_;
};

}  // namespace hcompress::codecs
