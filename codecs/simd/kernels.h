// The vector loops. Each is compiled for several instruction sets, and all of them give the same bytes.
// `width` is the size of a value: 1, 2, 4 or 8 unless said otherwise. Nothing needs to be aligned.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hcompress::codecs::simd {

// --- Instruction sets

// Those that this build has and this CPU runs, best first. The last is the scalar one.
std::vector<std::string> targets();
// For tests; an empty name restores the best.
void use_target(const std::string& name);

// --- Byte columns. Any width; `zigzag` folds the sign into the lowest bit and needs a width of 1, 2, 4 or 8.

void split_columns(size_t width, const uint8_t* values, size_t count, bool zigzag, uint8_t* columns);
void merge_columns(size_t width, const uint8_t* const* columns, size_t count, bool zigzag, uint8_t* values);

// --- Prediction. `in` and `out` may be the same. `flip` is xor-ed into negative values, which orders floats as
// integers.

void reorder(size_t width, const uint8_t* in, size_t count, uint64_t flip, uint8_t* out);
// out[i] = in[i] - in[i - lag], of the reordered values.
void difference(size_t width, const uint8_t* in, size_t count, size_t lag, uint64_t flip, uint8_t* out);
// The inverse of difference. With `after_first`, it first undoes a difference of lag 1 that followed.
void accumulate(size_t width, uint8_t* values, size_t count, size_t lag, uint64_t flip = 0, bool after_first = false);
// out[i] = a[i] - b[i]
void subtract(size_t width, const uint8_t* a, const uint8_t* b, size_t count, uint8_t* out);
void swap_bytes(size_t width, uint8_t* values, size_t count);
// out[i] = table[min(ids[i], last)]. The table is aligned. For a width of 4, `out` may be `ids`.
void look_up(size_t width, const uint8_t* table, uint32_t last, const uint32_t* ids, size_t count, uint8_t* out);

// Shifts out the low zero bits that the values of each block share, and notes how many.
inline constexpr size_t kShiftBlock = 128;
void remove_low_zeros(size_t width, uint8_t* values, size_t count, uint8_t* shifts);
void restore_low_zeros(size_t width, uint8_t* values, size_t count, const uint8_t* shifts);

struct Tap {
  uint32_t lag = 0;
  uint32_t weight = 0;  // signed, in two's complement
};

// sums[i] is the sum of weight * values[i - lag] over the taps, modulo 2^32.
inline constexpr size_t kStencilBlock = 16;
void weigh_block(const uint32_t* values, std::span<const Tap> taps, uint32_t* sums);

// --- Fitted prediction, of 32-bit integers. There must be kStencilBlock more after them, which keep their values.

// Prediction along one axis: the values form lines of `length`, and neighbours in a line are `stride` apart.
struct Stage {
  uint32_t stride = 1;
  uint32_t length = 1;
  int precision = 0;  // of the weights, in bits; at most 31
  // Each has the weights of the values before, nearest first, and more of them than the last. A value gets the longest
  // that fits in its line.
  std::vector<std::vector<int32_t>> predictors{};
};

// With a stride under this, so many lines are done side by side. `work` then needs room for twice as many.
inline constexpr size_t kLinesAtOnce = 32;
// Subtracts each value's prediction, or adds it back.
void apply_stage(bool adds, int32_t* values, size_t count, const Stage& stage, int32_t* work);

struct WideTap {
  uint32_t lag = 0;
  int32_t weight = 0;
};
// As weigh_block, modulo 2^64.
void sum_block(const int32_t* values, std::span<const WideTap> taps, uint64_t* sums);

// --- Fixed point: a float of width 4 or 8 as a 32-bit code, which grows as its value does, and the bits below that.

inline constexpr int kFixedPointPlaces = 30;
struct FixedPoint {
  int unit_exponent = 1;  // as the floats store it; what is smaller, or 2^30 times as large, keeps all its bits
  int low_zeros = 0;      // of every mantissa
};
// As split_bins and merge_bins.
size_t split_fixed_point(size_t width, const uint8_t* values, size_t count, const FixedPoint& scale, uint8_t* codes,
                         uint8_t* extra);
bool merge_fixed_point(size_t width, const uint8_t* codes, size_t count, const FixedPoint& scale, const uint8_t* extra,
                       size_t extra_size, uint8_t* values);

// --- Bins: a signed value of width 4 or 8 as one byte (its length and top three bits) and the bits below these.

inline constexpr size_t extra_bits_of(size_t bin) { return bin < 8 ? 0 : bin / 4 - 1; }
inline constexpr size_t kBinSlack = 128;
// Also takes widths 1 and 2.
void find_bins(size_t width, const uint8_t* values, size_t count, uint8_t* bins);
// Notes the least and the greatest of each run of bins.
inline constexpr size_t kExtremesRun = 16;
void find_extremes(const uint8_t* bins, size_t count, uint8_t* extremes);
// Returns the size of `extra`, which needs room for count * width + kBinSlack bytes.
size_t split_bins(size_t width, const uint8_t* values, size_t count, uint8_t* bins, uint8_t* extra);
// Returns false where `bins` and `extra` do not belong together.
bool merge_bins(size_t width, const uint8_t* bins, size_t count, const uint8_t* extra, size_t extra_size,
                uint8_t* values);

// --- Masks: bit i % 8 of byte i / 8 is set where value i is present.

// Returns how many values differ from `fill`.
size_t mark_present(size_t width, const uint8_t* values, size_t count, uint64_t fill, uint8_t* mask);
// Moves the present values to the front of `out`, which has room for `count` and may be `in`.
void compact(size_t width, const uint8_t* in, size_t count, const uint8_t* mask, uint8_t* out);
// The inverse, in place, with zeros in the gaps. `present` is the number of bits set.
void expand(size_t width, uint8_t* values, size_t count, const uint8_t* mask, size_t present);
// Each absent value becomes the one `lag` before it.
void hold_gaps(size_t width, uint8_t* values, size_t count, const uint8_t* mask, size_t lag);
void fill_gaps(size_t width, uint8_t* values, size_t count, const uint8_t* mask, uint64_t fill);

// --- Steps: a float of width 4 or 8 as a whole number of steps and a correction in units of the last place.

// Value k is offset + k * factor, or offset + k / factor, rounded to the values' type after each operation.
struct Grid {
  double offset = 0;
  double factor = 1;
  bool divides = false;
};
void split_steps(size_t width, const uint8_t* values, size_t count, const Grid& grid, uint8_t* steps,
                 uint8_t* corrections);
// Turns the steps in `values` back into floats. `corrections` may be null for all zeros.
void merge_steps(size_t width, uint8_t* values, size_t count, const Grid& grid, const uint8_t* corrections);

// --- Rounding: the one kernel that changes values.

inline constexpr size_t kMostFills = 3;

// All the numbers are ones that the floats' own type holds.
struct Rounding {
  double step = 0;        // round to multiples of this, if it is not zero,
  double most_error = 0;  // where that is no further off than this
  int dropped_bits = 0;   // round away so many low bits instead,
  double drop_below = 0;  // of the normal numbers whose magnitude is below this
  size_t fill_count = 0;
  std::array<double, kMostFills> fills{};  // no value is changed from or into one of these
};

// For floats of width 4 or 8. Whatever it cannot round as asked stays as it is, and a second call changes nothing.
// `out` may be `values`.
void round_floats(size_t width, const uint8_t* values, size_t count, const Rounding& rounding, uint8_t* out);

// --- Anchors: a sample of places that depends on what is there, so that it holds all copies of a thing or none.

inline constexpr size_t kAnchorGroup = 16;

// Looks at one 32-bit word of each value of `width` bytes, 4 or 8, and passes over those equal to the next.
struct AnchorSearch {
  size_t width = 4;
  bool high_word = false;        // of 8 bytes
  uint32_t sequence_mask = ~0U;  // the bits of the words that a sequence's anchor depends on
  int rarity = 0;                // one place in 2^rarity is taken
  size_t most = 0;               // each list has room for a group more; when one is full, it takes no more
};
struct Anchors {
  uint32_t* of_values = nullptr;     // indices, taken for the word alone
  uint32_t* of_sequences = nullptr;  // taken for the steps from the word to two that follow
  size_t values = 0;
  size_t sequences = 0;
  size_t changes = 0;  // words that were not passed over
};
// Reads up to 16 values beyond `count`, which is a multiple of the group.
void find_anchors(const AnchorSearch& search, const uint8_t* values, size_t count, Anchors& found);

// --- Entropy coders. They work on blocks of 32 bytes.

inline constexpr size_t kBlock = 32;

// Notes each block's sum, with kUniformBlock added where all its bytes are equal.
inline constexpr uint16_t kUniformBlock = 0x8000;
void survey_blocks(const uint8_t* bytes, size_t blocks, uint16_t* sums);

// Interleaved rANS. A block's selector names its table, or is kSkippedBlock.
inline constexpr uint8_t kSkippedBlock = 0;
inline constexpr uint32_t kLowestState = 1U << 15;
struct Rans {
  size_t lanes = 0;  // 8, 16, 32 or 64
  int precision = 0;
  const uint32_t* tables = nullptr;  // table s - 1 serves selector s
  uint32_t* states = nullptr;
};
// Tables have 256 entries: start << 16 | frequency. Blocks are coded last first. Returns the new end of the 16-bit
// words, and may scribble on 16 bytes after it.
uint8_t* rans_encode(const Rans& rans, const uint8_t* bytes, size_t blocks, const uint8_t* selectors, uint8_t* words);
// Tables have 1 << precision entries: (frequency - 1) << 20 | (slot - start) << 8 | symbol. Takes words from `end` down
// and returns the new end, or null if that passed `begin`. May read 2 * lanes bytes beyond either side.
const uint8_t* rans_decode(const Rans& rans, const uint8_t* begin, const uint8_t* end, const uint8_t* selectors,
                           size_t blocks, uint8_t skipped_symbol, uint8_t* bytes);

// Keeps the low widths[b] bits of each byte of block b. Returns the new end, and may scribble on 8 bytes after it.
uint8_t* pack_bits(const uint8_t* bytes, size_t blocks, uint8_t* widths, uint8_t* packed);
// May read 8 bytes beyond the packed ones.
void unpack_bits(const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* bytes);

// The same for blocks of 32 signed values. A block's entry in `widths` is twice its bits, plus one if it has a negative
// value, and so is zigzagged. `packed` needs room for all the values and 8 bytes more.
uint8_t* pack_values(size_t width, const uint8_t* values, size_t blocks, uint8_t* widths, uint8_t* packed);
void unpack_values(size_t width, const uint8_t* packed, const uint8_t* widths, size_t blocks, uint8_t* values);

}  // namespace hcompress::codecs::simd
