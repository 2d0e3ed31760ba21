#include "codecs/deflate/huffman_block.h"

#include <numeric>

namespace hcompress::codecs {
namespace {

constexpr size_t kSymbols = 257;
constexpr unsigned kEndOfBlock = 256;
// Longer codes would cost a decoder a second look-up, and five of these fit between two flushes.
constexpr unsigned kLongestCode = 11;
constexpr unsigned kCodesAtOnce = 5;
constexpr unsigned kSymbolBits = 9;
constexpr size_t kMostHeaderBytes = 320;

// Within 0.005.
float quick_log2(float number) {
  const auto bits = std::bit_cast<int32_t>(number);
  const float fraction = static_cast<float>(bits & 0x7FFFFF) * 0x1p-23F;
  return static_cast<float>((bits >> 23) - 127) + fraction * (1.3466F - 0.3466F * fraction);
}

class BitWriter {
 public:
  // There must be eight bytes more than are written.
  explicit BitWriter(uint8_t* out) : out_(out) {}

  // At most 56 bits between two flushes.
  void add(uint64_t bits, unsigned count) {
    bits_ |= bits << count_;
    count_ += count;
  }

  void flush() {
    store(out_, bits_);
    out_ += count_ / 8;
    bits_ >>= count_ & 56;
    count_ %= 8;
  }

  void put(uint64_t bits, unsigned count) { add(bits, count), flush(); }

  uint8_t* align() {
    put(0, (8 - count_) % 8);
    return out_;
  }

 private:
  uint8_t* out_;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

// A complete prefix code, for at least two symbols.
template <size_t kCount>
struct Code {
  std::array<uint8_t, kCount> lengths{};
  std::array<uint16_t, kCount> words{};  // reversed, as they are written

  Code(const std::array<uint32_t, kCount>& counts, unsigned longest) {
    std::array<uint32_t, kCount> sorted{};
    size_t used = 0;
    for (uint32_t symbol = 0; symbol < kCount; ++symbol) {
      sorted[used] = counts[symbol] << kSymbolBits | symbol;
      used += counts[symbol] > 0 ? 1 : 0;
    }
    sort(std::span(sorted).first(used));
    const std::array<uint16_t, 16> of_length = count_lengths(std::span(sorted).first(used), longest);
    for (size_t length = longest, next = 0; length > 0; --length) {
      for (size_t left = of_length[length]; left > 0; --left) lengths[sorted[next++] % (1U << kSymbolBits)] = length;
    }
    std::array<unsigned, 16> next_word{};
    for (unsigned length = 2; length <= longest; ++length)
      next_word[length] = (next_word[length - 1] + of_length[length - 1]) << 1;
    for (size_t symbol = 0; symbol < kCount; ++symbol)
      words[symbol] = reversed(next_word[lengths[symbol]]++) >> (16 - lengths[symbol]);
  }

  // By counting, since comparisons of such numbers are mispredicted half the time.
  static void sort(std::span<uint32_t> keys) {
    constexpr unsigned kDigit = 6;
    std::array<uint32_t, kCount> other{};
    const uint32_t largest = std::ranges::max(keys);
    for (unsigned shift = kSymbolBits; shift < 32 && largest >> shift != 0; shift += kDigit) {
      std::array<uint16_t, 1U << kDigit> starts{};
      for (const uint32_t key : keys) ++starts[(key >> shift) % starts.size()];
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint16_t{0});
      for (const uint32_t key : keys) other[starts[(key >> shift) % starts.size()]++] = key;
      std::copy_n(other.begin(), keys.size(), keys.begin());
    }
  }

  // Huffman's tree, from two queues: the leaves, and the inner nodes in the order in which they are made.
  static std::array<uint16_t, 16> count_lengths(std::span<const uint32_t> sorted, unsigned longest) {
    std::array<uint32_t, kCount> weights{};
    std::array<uint16_t, kCount> parents{};
    const size_t nodes = sorted.size() - 1;
    for (size_t node = 0, leaf = 0, inner = 0; node < nodes; ++node) {
      for (int child = 0; child < 2; ++child) {
        if (leaf < sorted.size() && (inner == node || sorted[leaf] >> kSymbolBits <= weights[inner])) {
          weights[node] += sorted[leaf++] >> kSymbolBits;
        } else {
          weights[node] += weights[inner];
          parents[inner++] = node;
        }
      }
    }
    // From the root down, each inner node splits one code in two. Past the limit, it splits the longest that may be.
    std::array<uint16_t, 16> of_length{0, 2};
    std::array<uint16_t, kCount> depths{};
    for (size_t node = nodes - 1; node-- > 0;) {
      depths[node] = depths[parents[node]] + 1;
      unsigned length = std::min<unsigned>(depths[node], longest - 1);
      while (of_length[length] == 0) --length;
      --of_length[length];
      of_length[length + 1] += 2;
    }
    return of_length;
  }

  static unsigned reversed(unsigned word) {
    word = (word & 0x5555) << 1 | (word >> 1 & 0x5555);
    word = (word & 0x3333) << 2 | (word >> 2 & 0x3333);
    word = (word & 0x0F0F) << 4 | (word >> 4 & 0x0F0F);
    return (word & 0xFF) << 8 | word >> 8;
  }
};

// The lengths of the literals' codes and of two unused distance codes, in runs, with a code of their own.
void write_lengths(const std::array<uint8_t, kSymbols>& of_literals, BitWriter& out) {
  constexpr uint8_t kRepeat = 16;
  constexpr uint8_t kFewZeros = 17;
  constexpr uint8_t kManyZeros = 18;
  constexpr std::array<uint8_t, 19> kOrder{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  constexpr std::array<uint8_t, 3> kExtraBits{2, 3, 7};
  struct Item {
    uint8_t symbol, extra;
  };
  std::array<Item, kSymbols + 2> items{};
  size_t count = 0;
  for (size_t at = 0; at < kSymbols;) {
    const uint8_t length = of_literals[at];
    const bool repeats = length > 0 && at > 0 && of_literals[at - 1] == length;
    const size_t most = std::min<size_t>(kSymbols - at, length == 0 ? 138 : repeats ? 6 : 1);
    size_t run = 1;
    while (run < most && of_literals[at + run] == length) ++run;
    const uint8_t symbol = run < 3 ? length : length > 0 ? kRepeat : run < 11 ? kFewZeros : kManyZeros;
    items[count++] = {symbol, static_cast<uint8_t>(run < 3 ? 0 : run - (symbol == kManyZeros ? 11 : 3))};
    at += run < 3 ? 1 : run;
  }
  // Some decoders refuse a block with no distance codes.
  items[count++] = {1, 0};
  items[count++] = {1, 0};

  std::array<uint32_t, kOrder.size()> counts{};
  for (const Item& item : std::span(items).first(count)) ++counts[item.symbol];
  const Code code(counts, 7);
  size_t listed = kOrder.size();
  while (code.lengths[kOrder[listed - 1]] == 0) --listed;
  out.put(0 | 1 << 5 | (listed - 4) << 10, 14);  // 257 literals and 2 distances
  for (const uint8_t symbol : std::span(kOrder).first(listed)) out.put(code.lengths[symbol], 3);
  for (const auto [symbol, extra] : std::span(items).first(count)) {
    out.add(code.words[symbol], code.lengths[symbol]);
    out.put(extra, symbol < kRepeat ? 0 : kExtraBits[symbol - kRepeat]);
  }
}

}  // namespace

HuffmanBlock::HuffmanBlock(ByteView bytes) : bytes_(bytes) {
  // In several tables, so that equal neighbours need not wait for each other.
  std::array<std::array<uint32_t, 256>, 4> tables{};
  size_t at = 0;
  for (; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    const auto word = load<uint64_t>(&bytes[at]);
    for (size_t byte = 0; byte < sizeof word; ++byte) ++tables[byte % tables.size()][word >> (8 * byte) & 0xFF];
  }
  for (const uint8_t byte : bytes.subspan(at)) ++tables[0][byte];
  for (size_t symbol = 0; symbol < kEndOfBlock; ++symbol)
    counts_[symbol] = tables[0][symbol] + tables[1][symbol] + tables[2][symbol] + tables[3][symbol];
  // In whole numbers, whose sum the compiler may take in vectors.
  const float all = quick_log2(static_cast<float>(bytes.size()));
  int32_t bits = 0;
  uint32_t largest = 0;
  for (const uint32_t count : std::span(counts_).first<kEndOfBlock>()) {
    const auto times = static_cast<float>(static_cast<int32_t>(count));
    bits += static_cast<int32_t>(times * (all - quick_log2(times)));
    symbols_ += count > 0 ? 1 : 0;
    largest = std::max(largest, count);
  }
  // No code is shorter than a bit.
  const auto most = static_cast<float>(largest);
  least_size_ = (static_cast<float>(bits) + most * std::max(0.0F, 1 - all + quick_log2(most))) / 8;
  counts_[kEndOfBlock] = 1;
}

void HuffmanBlock::write(bool is_last, Buffer& out) const {
  constexpr unsigned kDynamic = 2 << 1;
  const Code code(counts_, kLongestCode);
  BitWriter writer(out.extend(kMostHeaderBytes + bytes_.size() * kLongestCode / 8));
  writer.put(kDynamic | (is_last ? 1 : 0), 3);
  write_lengths(code.lengths, writer);
  const uint8_t* next = bytes_.data();
  for (size_t groups = bytes_.size() / kCodesAtOnce; groups > 0; --groups, next += kCodesAtOnce) {
    // Joined first, which leaves the writer one step that depends on the last.
    uint64_t words = 0;
    unsigned length = 0;
    for (unsigned i = kCodesAtOnce; i-- > 0;) {
      words = words << code.lengths[next[i]] | code.words[next[i]];
      length += code.lengths[next[i]];
    }
    writer.put(words, length);
  }
  for (const uint8_t byte : bytes_.last(bytes_.size() % kCodesAtOnce)) writer.put(code.words[byte], code.lengths[byte]);
  writer.put(code.words[kEndOfBlock], code.lengths[kEndOfBlock]);
  if (!is_last) {
    // An empty stored block.
    writer.put(0, 3);
    writer.align();
    writer.put(0xFFFF0000, 32);
  }
  out.resize(writer.align() - out.data());
}

}  // namespace hcompress::codecs
