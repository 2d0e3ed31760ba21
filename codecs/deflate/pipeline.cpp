#include "codecs/deflate/pipeline.h"

#include "codecs/base/scratch.h"
#include "codecs/chunk/chunk.h"
#include "codecs/simd/kernels.h"

namespace hcompress::codecs {
namespace {

using Filter = DeflatePipeline::Filter;
constexpr size_t kChecksumSize = DeflatePipeline::kChecksumSize;

// Over big-endian words. A sum is 0 only if all of them are.
uint32_t fletcher32(ByteView bytes) {
  constexpr size_t kBlockWords = 256;  // whose weighted sum fits 32 bits
  const auto reduced = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xFFFF + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  while (bytes.size() >= 2) {
    const auto count = static_cast<uint32_t>(std::min(bytes.size() / 2, kBlockWords));
    uint32_t sum = 0;
    uint32_t weighted = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t word = __builtin_bswap16(load<uint16_t>(&bytes[size_t{2} * i]));
      sum += word;
      weighted += (count - i) * word;
    }
    high = reduced(high + count * low + weighted);
    low = reduced(low + sum);
    bytes = bytes.subspan(size_t{2} * count);
  }
  if (!bytes.empty()) high = reduced(high + (low = reduced(low + (uint64_t{bytes[0]} << 8))));
  return high << 16 | low;
}

// HDF5 before 1.6.3 summed words in the machine's own order.
bool ends_in_checksum(ByteView bytes) {
  if (bytes.size() < kChecksumSize) return false;
  const uint32_t sum = fletcher32(bytes.first(bytes.size() - kChecksumSize));
  const auto stored = load<uint32_t>(bytes.last(kChecksumSize).data());
  return stored == sum || stored == std::rotl(__builtin_bswap32(sum), 16);
}

ByteView without_checksum(ByteView bytes) {
  require_intact(ends_in_checksum(bytes), "its fletcher32 checksum is wrong");
  return bytes.first(bytes.size() - kChecksumSize);
}

void append_checksum(Buffer& bytes) {
  const uint32_t sum = fletcher32(bytes);
  store(bytes.extend(sizeof sum), sum);
}

// In both, what is left after the last whole element stays where it is.
void shuffle(ByteView bytes, size_t width, uint8_t* out) {
  const size_t count = bytes.size() / width;
  simd::split_columns(width, bytes.data(), count, false, out);
  std::ranges::copy(bytes.subspan(count * width), out + count * width);
}

void unshuffle(ByteView bytes, size_t width, uint8_t* out) {
  const size_t count = bytes.size() / width;
  std::vector<const uint8_t*> columns(count > 0 ? width : 0);
  for (size_t column = 0; column < columns.size(); ++column) columns[column] = &bytes[column * count];
  if (count > 0) simd::merge_columns(width, columns.data(), count, false, out);
  std::ranges::copy(bytes.subspan(count * width), out + count * width);
}

}  // namespace

FilterMask DeflatePipeline::bit_of(Filter filter) const {
  const auto found = std::ranges::find(filters, filter);
  return found == filters.end() ? 0 : FilterMask{1} << (found - filters.begin());
}

bool DeflatePipeline::is_valid() const {
  const FilterMask known = bit_of(Filter::deflate) | bit_of(Filter::shuffle) | bit_of(Filter::fletcher32);
  return filters.size() <= 3 && std::cmp_equal(std::popcount(known), filters.size()) &&
         bit_of(Filter::deflate) > bit_of(Filter::shuffle) && level >= 0 && level <= 9 && element_size > 0;
}

bool DeflatePipeline::may_be_uncompressed(size_t stored_size, size_t raw_size) const {
  return stored_size == raw_size || (bit_of(Filter::fletcher32) != 0 && stored_size == raw_size + kChecksumSize);
}

Buffer DeflatePipeline::encode(ByteView elements, const ForEach& for_each) const {
  Scratch summed;
  Scratch shuffled;
  Buffer* own = nullptr;  // that `bytes` are in
  ByteView bytes = elements;
  for (const Filter filter : std::span(filters).first(std::countr_zero(bit_of(Filter::deflate)))) {
    if (filter == Filter::shuffle) {
      own = &shuffled.buffer();
      own->resize(bytes.size());
      shuffle(bytes, element_size, own->data());
    } else {
      if (own == nullptr) (own = &summed.buffer())->append(bytes);
      append_checksum(*own);
    }
    bytes = *own;
  }
  Buffer stored = write_zlib_stream(bytes, bit_of(Filter::shuffle) != 0 ? element_size : 1, level, for_each);
  const size_t more = filters.back() == Filter::fletcher32 ? kChecksumSize : 0;
  while (stored.size() < sizeof(PendingMarker) || may_be_uncompressed(stored.size() + more, elements.size()))
    pad_zlib_stream(stored);
  if (more > 0) append_checksum(stored);
  return stored;
}

void DeflatePipeline::decode(ByteView stored, FilterMask skipped, MutableBytes elements) const {
  if (skipped == 0 && pending_token(stored)) throw PendingChunk();
  const auto applied = [&](Filter filter) { return bit_of(filter) & ~skipped; };
  const FilterMask shuffled = element_size > 1 ? applied(Filter::shuffle) : 0;
  const FilterMask summed = applied(Filter::fletcher32);
  Scratch inflated;
  Scratch unshuffled;
  // For the result of the filter with that bit. The last one writes straight into `elements`.
  const auto room = [&](FilterMask bit, Scratch& scratch) {
    if (((shuffled | summed) & (bit - 1)) == 0) return elements;
    scratch.buffer().resize(elements.size() + ((summed & (bit - 1)) != 0 ? kChecksumSize : 0));
    return scratch.bytes();
  };
  ByteView bytes = stored;
  for (FilterMask bit = 1U << (filters.size() - 1); bit != 0; bit >>= 1) {
    if (bit == summed) {
      bytes = without_checksum(bytes);
    } else if (bit == applied(Filter::deflate)) {
      const MutableBytes out = room(bit, inflated);
      read_zlib_stream(std::exchange(bytes, out), out);
    } else if (bit == shuffled) {
      const MutableBytes out = room(bit, unshuffled);
      require_intact(bytes.size() == out.size(), "it is stored uncompressed, with a wrong size");
      unshuffle(std::exchange(bytes, out), element_size, out.data());
    }
  }
  require_intact(bytes.size() == elements.size(), "it is stored uncompressed, with a wrong size");
  if (bytes.data() != elements.data()) std::ranges::copy(bytes, elements.data());
}

bool is_intact_deflate_chunk(ByteView stored) {
  const std::optional<size_t> length = zlib_stream_length(stored);
  return length && (stored.size() != *length + kChecksumSize || ends_in_checksum(stored));
}

}  // namespace hcompress::codecs
