#include "codecs/streams/mask.h"

namespace hcompress::codecs {

// Masks come in runs, so each bit is stored as its change from the one before: most bytes are then zero.
void encode_bits(ByteView bits, const Coder& coder, StreamWriter& out) {
  Scratch memory(bits.size());
  uint8_t* const changes = memory.data();
  changes[0] = static_cast<uint8_t>(bits[0] ^ bits[0] << 1);
  for (size_t i = 1; i < bits.size(); ++i)
    changes[i] = static_cast<uint8_t>(bits[i] ^ (bits[i] << 1 | bits[i - 1] >> 7));
  out.add(memory.bytes(), coder.codec == CodecId::bitpack ? Coder{CodecId::ans} : coder);
}

size_t decode_bits(size_t count, uint8_t* bits, StreamReader& in) {
  const size_t size = mask_size(count);
  in.read({bits, size});
  size_t set = 0;
  uint64_t carry = 0;
  for (size_t i = 0; i < size; i += 8) {
    const size_t left = count - 8 * i;
    uint64_t word = 0;
    left >= 64 ? std::memcpy(&word, bits + i, 8) : std::memcpy(&word, bits + i, size - i);
    word = little_endian(word);
    for (int shift = 1; shift < 64; shift *= 2) word ^= word << shift;
    word ^= carry;
    carry = 0 - (word >> 63);
    if (left < 64) word &= (uint64_t{1} << left) - 1;
    word = little_endian(word);
    left >= 64 ? std::memcpy(bits + i, &word, 8) : std::memcpy(bits + i, &word, size - i);
    set += std::popcount(word);
  }
  return set;
}

Mask::Mask(const Plane& plane, std::optional<uint64_t> fill, const Coder& coder, StreamWriter& out)
    : memory_(fill ? mask_size(plane.count) : 0), present_(plane.count), fill_(fill.value_or(0)) {
  if (fill) present_ = simd::mark_present(plane.width, plane.data, plane.count, fill_, memory_.data());
  out.note(present_ < plane.count ? 1 : 0);
  if (present_ == plane.count) return;
  bits_ = memory_.data();
  out.note(fill_);
  encode_bits(memory_.bytes(), coder, out);
}

Mask::Mask(size_t count, StreamReader& in) : present_(count) {
  if (in.number(1) == 0) return;
  fill_ = in.number();
  memory_.buffer().resize(mask_size(count));
  bits_ = memory_.data();
  present_ = decode_bits(count, memory_.data(), in);
}

void Mask::restore(const MutablePlane& plane) const {
  if (bits_ != nullptr) simd::fill_gaps(plane.width, plane.data, plane.count, bits_, fill_);
}

}  // namespace hcompress::codecs
