// The `ans` codec: order-0 range ANS with a table for each class of block. docs/format.md gives the layout.
#include "codecs/adapters/adapters.h"
#include "codecs/base/scratch.h"
#include "codecs/entropy/block_classes.h"
#include "codecs/simd/kernels.h"

namespace hcompress::codecs {
namespace {

using simd::kBlock;

constexpr int kLeastPrecision = 10;
constexpr size_t kFewLanes = 8;
constexpr size_t kManyLanes = 64;
// More lanes are faster, and each wastes about three bytes.
constexpr double kBytesPerLane = 256;

// The stream's first byte.
struct Setup {
  size_t tables = 0;
  int precision = kLeastPrecision;
  size_t lanes = kFewLanes;
  bool skips = false;

  // The digits have the bases 9, 2, 3 and 4, least significant first.
  uint8_t packed() const {
    return static_cast<uint8_t>(
        tables + 9 * ((skips ? 1 : 0) + 2 * (precision - kLeastPrecision + 3 * std::countr_zero(lanes / kFewLanes))));
  }
  static Setup unpacked(uint8_t byte) {
    require_intact(byte < 9 * 2 * 3 * 4, "an ANS stream has an invalid header");
    return {byte % 9U, kLeastPrecision + byte / 18 % 3, kFewLanes << (byte / 54), byte / 9 % 2 == 1};
  }
};

Setup choose_setup(const BlockClasses& classes, size_t size, bool hurried) {
  Setup setup{.tables = classes.histograms.size(), .skips = classes.skips};
  const int wanted = static_cast<int>(std::bit_width(size / std::max<size_t>(1, setup.tables))) - 2;
  // Several full-size tables would not fit the decoder's first-level cache.
  setup.precision = std::clamp(wanted, kLeastPrecision, setup.tables > 4 ? 10 : (setup.tables > 2 ? 11 : 12));
  const double affordable = classes.estimated_bits / 8 / kBytesPerLane * (hurried ? 4 : 1);
  setup.lanes =
      std::bit_floor(std::clamp(static_cast<size_t>(affordable), hurried ? 2 * kFewLanes : kFewLanes, kManyLanes));
  return setup;
}

// Selectors are themselves such a stream, a `plain` one, which has none.
std::optional<size_t> encode(ByteView in, MutableBytes out, bool plain, bool hurried) {
  const size_t blocks = in.size() / kBlock;
  const size_t tail = in.size() % kBlock;
  std::array<uint8_t, kBlock> last_block{};
  last_block.fill(in.back());
  std::ranges::copy(in.last(tail), last_block.begin());
  Scratch selectors(blocks + (tail > 0 ? 1 : 0));
  const BlockClasses classes = classify_blocks(in, tail > 0 ? last_block.data() : nullptr, plain, selectors.data());
  if (classes.estimated_bits > 8.0 * static_cast<double>(out.size())) return std::nullopt;

  const Setup setup = choose_setup(classes, in.size(), hurried);
  std::vector<uint8_t> head;
  head.reserve(512);
  head.push_back(setup.packed());
  if (setup.skips) head.push_back(classes.skipped_symbol);
  if (setup.tables == 0) return copy_if_fits(head, out);
  if (classes.needs_selectors()) {
    Scratch coded(2 * selectors.bytes().size() + 1024);
    const std::optional<size_t> size =
        encode(selectors.bytes(), coded.bytes(), true, classes.estimated_bits > 8 * 2 * kManyLanes * kBytesPerLane);
    if (!size) return std::nullopt;
    append_varint(head, *size);
    head.insert(head.end(), coded.data(), coded.data() + *size);
  }
  std::array<uint32_t, kMostTables * 256> tables;
  for (size_t t = 0; t < setup.tables; ++t) {
    const SymbolTable table(classes.histograms[t], setup.precision);
    table.write(head);
    table.fill_encoder(setup.precision, &tables[t * 256]);
  }

  std::array<uint32_t, kManyLanes> states{};
  states.fill(simd::kLowestState);
  const simd::Rans rans{setup.lanes, setup.precision, tables.data(), states.data()};
  Scratch words(2 * (in.size() + kBlock) + 16);
  uint8_t* end = words.data();
  if (tail > 0) end = simd::rans_encode(rans, last_block.data(), 1, selectors.data() + blocks, end);
  end = simd::rans_encode(rans, in.data(), blocks, selectors.data(), end);

  // Half of the states go on either side of the words, where the decoder's vector loads may stray.
  const size_t half = 2 * setup.lanes;
  if (head.size() + 2 * half + (end - words.data()) > out.size()) return std::nullopt;
  const auto* const state_bytes = reinterpret_cast<const uint8_t*>(states.data());
  uint8_t* next = std::ranges::copy(head, out.data()).out;
  next = std::copy_n(state_bytes, half, next);
  next = std::copy(words.data(), end, next);
  return std::copy_n(state_bytes + half, half, next) - out.data();
}

bool decode(ByteView in, MutableBytes out, bool plain) {
  ByteReader stored(in);
  const Setup setup = Setup::unpacked(stored.byte());
  const uint8_t skipped_symbol = setup.skips ? stored.byte() : 0;
  if (setup.tables == 0) {
    std::ranges::fill(out, skipped_symbol);
    return setup.skips && stored.at_end();
  }
  const size_t blocks = out.size() / kBlock;
  const size_t tail = out.size() % kBlock;
  Scratch selectors(blocks + (tail > 0 ? 1 : 0));
  if (setup.tables == 1 && !setup.skips) {
    std::ranges::fill(selectors.bytes(), 1);
  } else if (plain || !decode(stored.take(stored.varint()), selectors.bytes(), true) ||
             std::ranges::max(selectors.bytes()) > setup.tables) {
    return false;
  }
  Scratch tables(((setup.tables << setup.precision) + SymbolTable::kDecoderSlack) * sizeof(uint32_t));
  for (size_t t = 0; t < setup.tables; ++t) {
    SymbolTable(stored).fill_decoder(setup.precision, tables.as<uint32_t>() + (t << setup.precision));
  }

  const size_t half = 2 * setup.lanes;
  if (stored.rest().size() < 2 * half) return false;
  const uint8_t* const begin = stored.rest().data() + half;
  const uint8_t* end = in.data() + in.size() - half;
  std::array<uint32_t, kManyLanes> states{};
  std::memcpy(states.data(), begin - half, half);
  std::memcpy(&states[setup.lanes / 2], end, half);
  convert_little_endian(states.data(), setup.lanes);
  const simd::Rans rans{setup.lanes, setup.precision, tables.as<uint32_t>(), states.data()};
  end = simd::rans_decode(rans, begin, end, selectors.data(), blocks, skipped_symbol, out.data());
  if (end != nullptr && tail > 0) {
    std::array<uint8_t, kBlock> last_block{};
    end = simd::rans_decode(rans, begin, end, selectors.data() + blocks, 1, skipped_symbol, last_block.data());
    std::copy_n(last_block.begin(), tail, out.last(tail).begin());
  }
  // The decoder must arrive where the encoder set out.
  return end == begin &&
         std::all_of(states.begin(), states.begin() + setup.lanes, [](uint32_t s) { return s == simd::kLowestState; });
}

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  return encode(in, out, false, level == kHurriedAns);
}

bool unpack(ByteView in, MutableBytes out) { return decode(in, out, false); }

}  // namespace

const Codec kAns{pack, unpack, {}};

}  // namespace hcompress::codecs
