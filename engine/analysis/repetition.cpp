#include "engine/analysis/repetition.h"

#include <cmath>

#include "codecs/scratch.h"
#include "engine/analysis/sample.h"

namespace hcompress::engine {
namespace {

constexpr size_t kLongestWindow = 8;  // words of 8 bytes
constexpr double kBitsBeyondChance = 40;
constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;

uint64_t mix(uint64_t hash, uint64_t word) { return (std::rotl(hash, 23) ^ word ^ word >> 32) * kMultiplier; }

// Estimates how many distinct keys the whole has, from how many the sample has once and twice (Chao and Lin, 2012).
double novelty(std::span<const uint32_t> keys, double sampled_share) {
  if (keys.size() < 8) return 1;
  // A slot holds 14 bits of its key and a count up to 3. A newcomer evicts, which loses few pairs in so sparse a table.
  const int bits = std::min(16, static_cast<int>(std::bit_width(keys.size())) + 2);
  codecs::Scratch memory(sizeof(uint16_t) << bits);
  auto* const slots = memory.as<uint16_t>();
  std::fill_n(slots, size_t{1} << bits, 0);
  uint64_t tally = 0;  // four counters of 16 bits: how many keys came for the first, second, third or a later time
  for (const uint32_t key : keys) {
    uint16_t& slot = slots[key >> (32 - bits)];
    const unsigned print = key & 0xFFFCU;
    const unsigned difference = slot ^ print;
    const unsigned before = difference & (0U - static_cast<unsigned>(difference < 4));
    slot = static_cast<uint16_t>(print | std::min(before + 1, 3U));
    tally += uint64_t{1} << (16 * before);
  }
  const auto reached = [tally](int count) { return static_cast<double>(tally >> (16 * (count - 1)) & 0xFFFF); };
  const double once = std::max(0.0, reached(1) - reached(2));
  const double twice = std::max(0.0, reached(2) - reached(3));
  const double unseen =
      once * once * (1 - sampled_share) / std::max(1e-9, 2 * twice * (1 - sampled_share) + once * sampled_share);
  return std::min(1.0, (reached(1) + unseen) * sampled_share / static_cast<double>(keys.size()));
}

uint64_t upper_halves(size_t width) {
  if (width == 8) return 0xFFFFFFFF00000000;
  if (width == 4) return 0xFFFF0000FFFF0000;
  return width == 2 ? 0xFF00FF00FF00FF00 : ~uint64_t{0};
}

}  // namespace

Repetition measure_repetition(const codecs::Plane& plane, double bits_per_value) {
  const size_t width = plane.width;
  const size_t reach = 2 + 8 * kLongestWindow / width;
  Repetition result{.distinct = static_cast<double>(plane.count)};
  if (plane.count < 4 * reach) return result;
  const size_t places = plane.count - reach;
  const size_t taken =
      std::min({places, static_cast<size_t>(4 * std::sqrt(static_cast<double>(places))), size_t{4096}});

  const double values_wanted = std::max(2.0, kBitsBeyondChance / std::max(bits_per_value, 0.01));
  const auto words =
      static_cast<size_t>(std::min<double>(kLongestWindow, std::ceil(values_wanted * static_cast<double>(width) / 8)));
  const size_t upper_words = std::min(kLongestWindow, 2 * words);
  const uint64_t value_mask = width >= 8 ? ~uint64_t{0} : (uint64_t{1} << (8 * width)) - 1;
  const uint64_t upper_mask = upper_halves(width);

  codecs::Scratch memory(3 * taken * sizeof(uint32_t));
  auto* const values = memory.as<uint32_t>();
  uint32_t* const sequences = values + taken;
  uint32_t* const uppers = sequences + taken;
  for (size_t i = 0; i < taken; ++i) values[i] = static_cast<uint32_t>(scattered(i, taken, places));
  size_t kept = 0;
  for (size_t i = 0; i < taken; ++i) {
    __builtin_prefetch(plane.data + values[std::min(i + 16, taken - 1)] * width);
    const uint8_t* const at = plane.data + values[i] * width;
    uint64_t sequence = 0;
    uint64_t upper = 0;
    for (size_t w = 0; w < words; ++w) sequence = mix(sequence, load<uint64_t>(at + 8 * w));
    for (size_t w = 0; w < upper_words; ++w) upper = mix(upper, load<uint64_t>(at + 8 * w) & upper_mask);
    const uint64_t value = load<uint64_t>(at) & value_mask;
    values[kept] = static_cast<uint32_t>((width > 8 ? sequence : mix(0, value)) >> 32);
    sequences[kept] = static_cast<uint32_t>(sequence >> 32);
    uppers[kept] = static_cast<uint32_t>(upper >> 32);
    const bool flat =
        width > 8 ? std::memcmp(at, at + width, width) == 0 : (load<uint64_t>(at + width) & value_mask) == value;
    kept += flat ? 0 : 1;
  }

  const double share = static_cast<double>(taken) / static_cast<double>(places);
  result.value_novelty = novelty({values, kept}, share);
  result.sequence_novelty = novelty({sequences, kept}, share);
  result.upper_novelty = std::min(result.sequence_novelty, novelty({uppers, kept}, share));
  result.distinct = std::max(2.0, result.value_novelty * static_cast<double>(kept) / share);
  return result;
}

}  // namespace hcompress::engine
