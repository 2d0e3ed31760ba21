#include "engine/analysis/measures.h"

#include <cmath>

#include "codecs/base/scratch.h"

namespace hcompress::engine {
namespace {

// A sequence is long enough to hold so many bits, or it would recur by chance, and a match of it save nothing.
constexpr double kBitsOfASequence = 48;
constexpr size_t kShortestWindow = 64;  // bytes
constexpr size_t kLongestWindow = 512;
constexpr size_t kLongestPeriod = 8192;
constexpr size_t kGroup = codecs::simd::kAnchorGroup;
constexpr uint32_t kNowhere = UINT32_MAX;

uint64_t mix(uint64_t hash, uint64_t word) { return (std::rotl(hash, 23) ^ word ^ word >> 32) * 0x9E3779B97F4A7C15; }

// Where each key was last seen. A newcomer evicts, which loses little in so sparse a table.
class LastSeen {
 public:
  explicit LastSeen(size_t keys)
      : bits_(static_cast<int>(std::bit_width(keys)) + 2), memory_(sizeof(uint64_t) << bits_) {
    std::ranges::fill(memory_.bytes(), 0xFF);
  }

  uint32_t exchange(uint64_t hash, uint32_t place) {
    const uint64_t print = hash >> 16 << 32;
    const uint64_t before = std::exchange(memory_.as<uint64_t>()[hash >> (64 - bits_)], print | place) ^ print;
    return static_cast<uint32_t>(std::min<uint64_t>(before, kNowhere));
  }

 private:
  int bits_;
  codecs::Scratch memory_;
};

// Chance alone keeps the number of anchors near `expected`. Where it is far off, a common thing was or was not taken.
double novelty(size_t novel, size_t anchors, double expected) {
  const double chance = 3 * std::sqrt(expected) + 1;
  const double places = std::clamp(static_cast<double>(anchors), expected - chance, expected + chance);
  return places < 1 ? 1 : std::min(1.0, (static_cast<double>(novel) + 0.5) / places);
}

template <typename T>
void measure_values(const uint8_t* data, size_t count, std::span<const uint32_t> anchors,
                    std::span<const uint32_t> axes, double expected, Repetition& result) {
  const auto at = [data](size_t i) { return load<T>(data + i * sizeof(T)); };
  LastSeen seen(anchors.size());
  size_t repeats = 0;
  size_t checked = 0;
  size_t in_order = 0;
  for (const uint32_t place : anchors) {
    const size_t before = seen.exchange(mix(0, at(place)), place);
    if (before == kNowhere || repeats++ % 8 != 0) continue;
    // Three steps of the copy, so that neighbours which are merely alike do not count.
    const auto continues = [&](size_t step) {
      return before + 3 * step < count && at(before + step) == at(place + 1) &&
             at(before + 2 * step) == at(place + 2) && at(before + 3 * step) == at(place + 3);
    };
    ++checked;
    in_order += std::ranges::any_of(
        axes, [&](size_t lag) { return continues(lag) || (before >= 3 * lag && continues(0 - lag)); });
  }
  result.value_novelty = novelty(anchors.size() - repeats, anchors.size(), expected);
  result.in_order = static_cast<double>(in_order) / static_cast<double>(checked + 1);
}

void measure_sequences(const uint8_t* data, size_t width, size_t length, uint64_t key_mask,
                       std::span<const uint32_t> anchors, Repetition& result) {
  LastSeen seen(anchors.size());
  LastSeen shapes(anchors.size());
  size_t shape_repeats = 0;
  size_t repeats = 0;
  std::array<size_t, 8> column_repeats{};
  for (const uint32_t place : anchors) {
    const uint8_t* const window = data + place * width;
    uint64_t hash = 0;
    uint64_t shape = 0;
    // Two words of 4 bytes each lose the first one, give or take a borrow.
    const uint64_t first =
        (width == 8 ? load<uint64_t>(window) : load<uint32_t>(window) * uint64_t{0x100000001}) & key_mask;
    for (size_t at = 0; at < length; at += 8) {
      const uint64_t word = load<uint64_t>(window + at) & key_mask;
      hash = std::rotl(hash, 11) + word;
      shape = std::rotl(shape, 11) + (word - first);
    }
    shape_repeats += shapes.exchange(mix(0, shape), place) != kNowhere ? 1 : 0;
    const size_t before = seen.exchange(mix(0, hash), place);
    if (before == kNowhere) continue;
    uint64_t differing = 0;
    for (size_t at = 0; at < length; at += 8)
      differing |= load<uint64_t>(window + at) ^ load<uint64_t>(data + before * width + at);
    if (width == 4) differing |= std::rotl(differing, 32);
    repeats += differing == 0 ? 1 : 0;
    for (size_t c = 0; c < column_repeats.size(); ++c) column_repeats[c] += (differing >> (8 * c) & 0xFF) == 0 ? 1 : 0;
  }
  const auto expected = static_cast<double>(anchors.size());
  result.shape_novelty = novelty(anchors.size() - shape_repeats, anchors.size(), expected);
  result.sequence_novelty = novelty(anchors.size() - repeats, anchors.size(), expected);
  for (size_t c = 0; c < column_repeats.size(); ++c) {
    result.column_novelty[c] = novelty(anchors.size() - column_repeats[c], anchors.size(), expected);
  }
}

// A sequence's anchor depends on three of its words. Where these take few values, as in sparse counts or in a short
// period, there may be no anchors. This tells the two apart, by looking for the next copy of a few sequences.
template <typename T>
void measure_periods(const uint8_t* data, size_t count, size_t window, Repetition& result) {
  constexpr size_t kProbes = 3;
  const size_t length = window / sizeof(T);
  const size_t reach = std::min(kLongestPeriod / sizeof(T), count / 2);
  const auto at = [data](size_t i) { return load<T>(data + i * sizeof(T)); };
  size_t copies = 0;
  size_t shapes = 0;
  for (size_t probe = 0; probe < kProbes; ++probe) {
    // From a change of step on, since a run or a ramp is its own copy.
    size_t start = scattered(probe, kProbes, count - reach);
    while (start + reach + 1 < count && at(start + 2) - at(start + 1) == at(start + 1) - at(start)) ++start;
    for (size_t other = start + 1; other < start + reach; ++other) {
      const T shift = at(other) - at(start);
      // All of the first few at once, or each would be a branch that is hard to foresee.
      T differing = 0;
      for (size_t i = 1; i < kShortestWindow / 8; ++i) differing |= at(other + i) - at(start + i) - shift;
      for (size_t i = kShortestWindow / 8; differing == 0 && i < length; ++i)
        differing = at(other + i) - at(start + i) - shift;
      if (differing != 0) continue;
      ++shapes;
      copies += shift == 0 ? 1 : 0;
      break;
    }
  }
  result.shape_novelty = 1 - static_cast<double>(shapes) / kProbes;
  result.sequence_novelty = 1 - static_cast<double>(copies) / kProbes;
  result.column_novelty.fill(result.sequence_novelty);
}

}  // namespace

Repetition measure_repetition(const codecs::Plane& plane, std::span<const uint32_t> axes, double share) {
  Repetition result{.distinct = static_cast<double>(plane.count)};
  // Other widths are read as words of 4 bytes, which finds the sequences that repeat at such distances.
  const size_t width = plane.width == 8 && plane.is_number() ? 8 : 4;
  const double wanted = kBitsOfASequence / 8 / std::max(share, 1e-3);
  const size_t window =
      std::max(kShortestWindow, std::min({static_cast<size_t>(wanted), kLongestWindow, plane.size() / 8}) / 8 * 8);
  const size_t reach = std::max(kGroup, window / width);  // values that are read beyond an anchor
  if (plane.size() / width < 4 * reach) return result;
  const size_t count = (plane.size() / width - reach) / kGroup * kGroup;

  const bool floats = plane.is_wide_float();
  // A mirror image may differ in its signs, and in its last bits.
  codecs::simd::AnchorSearch search{width, floats && width == 8, !floats ? ~0U : width == 8 ? 0x7FFFFFFF : 0x7FFFFF00};
  search.rarity = std::max(5, static_cast<int>(std::bit_width(count)) * 2 / 3 - 4);
  search.most = 2 * (count >> search.rarity) + 16;
  codecs::Scratch memory(2 * (search.most + kGroup) * sizeof(uint32_t));
  codecs::simd::Anchors anchors{memory.as<uint32_t>(), memory.as<uint32_t>() + search.most + kGroup};
  codecs::simd::find_anchors(search, plane.data, count, anchors);

  const double expected = static_cast<double>(anchors.changes) / static_cast<double>(size_t{1} << search.rarity);
  const uint64_t key_mask = !floats ? ~uint64_t{0} : width == 8 ? 0x7FFFFFFF00000000 : 0x7FFFFF007FFFFF00;
  if (8 * static_cast<double>(anchors.sequences) > expected) {
    measure_sequences(plane.data, width, window, key_mask, {anchors.of_sequences, anchors.sequences}, result);
  } else if (expected >= 1) {
    (width == 4 ? measure_periods<uint32_t> : measure_periods<uint64_t>)(plane.data, count, window, result);
  }
  if (plane.width != width) return result;
  (width == 4 ? measure_values<uint32_t> : measure_values<uint64_t>)(plane.data, count,
                                                                     {anchors.of_values, anchors.values}, axes,
                                                                     expected, result);
  result.distinct = std::max(2.0, result.value_novelty * static_cast<double>(anchors.changes));
  return result;
}

}  // namespace hcompress::engine
