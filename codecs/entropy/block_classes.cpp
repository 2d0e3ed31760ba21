#include "codecs/entropy/block_classes.h"

#include <numeric>
#include <utility>

#include "codecs/base/exact_math.h"
#include "codecs/base/scratch.h"
#include "codecs/simd/kernels.h"

namespace hcompress::codecs {
namespace {

using simd::kBlock;

// A table must pay for itself, and for the time that building it takes.
constexpr size_t kBlocksPerTable = 128;
constexpr double kLeastGainPerSymbol = 0.01;  // bits
constexpr double kLeastGain = 128;
// Sums are ranked on a scale that is fine near zero and coarse above.
constexpr size_t kFineSums = 128;
constexpr size_t kRanks = kFineSums + 255 * kBlock / 16;

size_t rank_of(uint16_t surveyed) {
  const size_t sum = surveyed % simd::kUniformBlock;
  return std::min(sum, kFineSums - kFineSums / 16 + sum / 16);
}

// The commonest filling of a uniform block, as a survey result; 0 where there are too few to bother.
uint16_t choose_skipped(std::span<const uint16_t> sums, bool only_if_all) {
  Histogram uniform{};
  uint16_t best = 0;
  size_t most = 0;
  for (const uint16_t sum : sums) {
    if (sum < simd::kUniformBlock || ++uniform[(sum - simd::kUniformBlock) / kBlock] <= most) continue;
    best = sum;
    ++most;
  }
  return most >= (only_if_all ? sums.size() : 2 + sums.size() / 128) ? best : 0;
}

// Cuts the coded blocks, in order of their sums, into up to `wanted` classes of like size.
void assign_selectors(std::span<const uint16_t> sums, uint16_t skipped, size_t wanted, uint8_t* selectors) {
  const auto is_skipped = [&](uint16_t sum) { return skipped != 0 && sum == skipped; };
  if (wanted <= 1) {
    std::ranges::transform(sums, selectors, [&](uint16_t sum) { return is_skipped(sum) ? simd::kSkippedBlock : 1; });
    return;
  }
  std::array<uint32_t, kRanks> population{};
  for (const uint16_t sum : sums) population[rank_of(sum)] += is_skipped(sum) ? 0 : 1;
  const size_t coded = std::accumulate(population.begin(), population.end(), size_t{0});
  wanted = std::clamp<size_t>(coded / kBlocksPerTable, 1, wanted);
  std::array<uint8_t, kRanks> selector_of{};
  size_t below = 0;
  uint8_t selector = 1;
  for (size_t rank = 0; rank < kRanks; below += population[rank++]) {
    while (selector < wanted && (below + population[rank] / 2) * wanted > selector * coded) ++selector;
    selector_of[rank] = selector;
  }
  std::ranges::transform(
      sums, selectors, [&](uint16_t sum) { return is_skipped(sum) ? simd::kSkippedBlock : selector_of[rank_of(sum)]; });
}

// Neighbouring bytes count in different copies, or equal ones would wait for each other.
using SplitHistogram = std::array<Histogram, 4>;

void count_block(const uint8_t* block, SplitHistogram& counts) {
#pragma GCC unroll 32
  for (size_t i = 0; i < kBlock; ++i) ++counts[i % 4][block[i]];
}

// In a sparse block nearly all would wait for the count of zeros, so two bytes, each below 16, are counted as one.
constexpr uint16_t kSparseSum = 16;
constexpr size_t kFewestBlocksToPair = 1024;

void count_pairs(const uint8_t* block, SplitHistogram& pairs) {
  for (size_t half = 0; half < kBlock; half += 16) {
    const uint64_t joined = load<uint64_t>(block + half) | load<uint64_t>(block + half + 8) << 4;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) ++pairs[i % 4][joined >> (8 * i) & 255];
  }
}

void add_pairs(const SplitHistogram& pairs, Histogram& counts) {
  for (size_t pair = 0; pair < counts.size(); ++pair) {
    const uint32_t count = pairs[0][pair] + pairs[1][pair] + pairs[2][pair] + pairs[3][pair];
    counts[pair % 16] += count;
    counts[pair / 16] += count;
  }
}

struct Class {
  Histogram counts{};
  uint32_t symbols = 0;
  double bits = 0;

  void add(const Histogram& more) {
    for (size_t s = 0; s < counts.size(); ++s) counts[s] += more[s];
    symbols += std::accumulate(more.begin(), more.end(), 0U);
  }
  // The last term is this class's share of the selectors' entropy, up to a constant.
  void price() { bits = SymbolTable::estimated_bits(counts) - count_log2(symbols / kBlock); }
};

}  // namespace

BlockClasses classify_blocks(ByteView bytes, const uint8_t* last_block, bool plain, uint8_t* selectors) {
  const size_t blocks = bytes.size() / kBlock;
  Scratch sum_memory(blocks * sizeof(uint16_t));
  const std::span sums(sum_memory.as<uint16_t>(), blocks);
  simd::survey_blocks(bytes.data(), blocks, sums.data());
  const uint16_t skipped = plain && last_block != nullptr ? 0 : choose_skipped(sums, plain);
  const size_t tables = plain ? 1 : std::clamp<size_t>(blocks / kBlocksPerTable, 1, kMostTables);
  assign_selectors(sums, skipped, tables, selectors);

  std::array<SplitHistogram, kMostTables> counts;
  std::fill_n(counts.begin(), tables, SplitHistogram{});
  std::array<SplitHistogram, kMostTables> pairs;
  std::array<bool, kMostTables> has_pairs{};
  const uint16_t sparse_below = blocks >= kFewestBlocksToPair ? kSparseSum : 0;
  size_t skipped_blocks = 0;
  for (size_t block = 0; block < blocks; ++block) {
    if (selectors[block] == simd::kSkippedBlock) {
      ++skipped_blocks;
    } else if (const size_t table = selectors[block] - 1; sums[block] < sparse_below) {
      if (!std::exchange(has_pairs[table], true)) pairs[table] = {};
      count_pairs(&bytes[block * kBlock], pairs[table]);
    } else {
      count_block(&bytes[block * kBlock], counts[table]);
    }
  }
  for (size_t table = 0; table < tables; ++table) {
    if (has_pairs[table]) add_pairs(pairs[table], counts[table][0]);
  }
  const size_t all_blocks = blocks + (last_block != nullptr ? 1 : 0);
  if (last_block != nullptr) {
    selectors[blocks] = std::max<uint8_t>(1, blocks > 0 ? selectors[blocks - 1] : 1);
    count_block(last_block, counts[selectors[blocks] - 1]);
  }

  // A class joins the one before it unless keeping them apart saves enough.
  std::vector<Class> kept;
  std::array<uint8_t, kMostTables + 1> renamed{};
  for (size_t table = 0; table < tables; ++table) {
    Class next;
    for (size_t s = 0; s < next.counts.size(); ++s) {
      next.counts[s] = counts[table][0][s] + counts[table][1][s] + counts[table][2][s] + counts[table][3][s];
      next.symbols += next.counts[s];
    }
    if (next.symbols == 0) continue;
    next.price();
    if (!kept.empty()) {
      Class joined = kept.back();
      joined.add(next.counts);
      joined.price();
      if (joined.bits < kept.back().bits + next.bits + kLeastGain + kLeastGainPerSymbol * joined.symbols) {
        kept.pop_back();
        next = joined;
      }
    }
    kept.push_back(next);
    renamed[table + 1] = static_cast<uint8_t>(kept.size());
  }
  if (tables > 1)
    std::transform(selectors, selectors + all_blocks, selectors, [&](uint8_t old) { return renamed[old]; });

  BlockClasses result;
  result.skips = skipped_blocks > 0;
  result.skipped_symbol = static_cast<uint8_t>(skipped % simd::kUniformBlock / kBlock);
  result.estimated_bits = count_log2(all_blocks) - count_log2(skipped_blocks);
  for (const Class& each : kept) {
    result.histograms.push_back(each.counts);
    result.estimated_bits += each.bits;
  }
  return result;
}

}  // namespace hcompress::codecs
