#include "codecs/transforms/predicted.h"

#include "codecs/transforms/columns.h"
#include "codecs/transforms/packed.h"

namespace hcompress::codecs {
namespace {

constexpr uint64_t kBinned = 1;
constexpr uint64_t kShifted = 2;
constexpr int kFlagBits = 2;
constexpr uint64_t kPacked = 32;  // above the number of lags
constexpr size_t kManyExtraBytes = 2500;

size_t shift_count(size_t count) { return (count + simd::kShiftBlock - 1) / simd::kShiftBlock; }

const uint8_t* bits_of(const Mask* mask) { return mask != nullptr ? mask->bits() : nullptr; }

// Leaves the residuals of the present values at the front of `work`. Across gaps, a longer lag reaches back to the last
// value present along its axis, and a lag of 1 works on the present values alone.
void subtract_predictions(const Plane& plane, const Prediction& prediction, uint8_t* work) {
  const uint8_t* gaps = bits_of(prediction.mask);
  const uint8_t* from = plane.data;
  uint64_t flip = plane.flip(prediction.low_zeros.value_or(0));
  size_t count = plane.count;
  const auto close_gaps = [&] {
    if (gaps == nullptr) return;
    simd::compact(plane.width, work, count, std::exchange(gaps, nullptr), work);
    count = prediction.mask->present();
  };
  if (gaps != nullptr || prediction.lags.empty()) {
    simd::reorder(plane.width, std::exchange(from, work), count, std::exchange(flip, 0), work);
  }
  for (const size_t lag : prediction.lags) {
    if (lag == 1) close_gaps();
    if (gaps != nullptr) simd::hold_gaps(plane.width, work, count, gaps, lag);
    simd::difference(plane.width, std::exchange(from, work), count, lag, std::exchange(flip, 0), work);
  }
  close_gaps();
}

void add_predictions(const MutablePlane& plane, Lags lags, const Mask* mask, uint64_t flip) {
  const uint8_t* gaps = bits_of(mask);
  bool gaps_are_open = gaps == nullptr;
  const auto open_gaps = [&] {
    if (!std::exchange(gaps_are_open, true))
      return simd::expand(plane.width, plane.data, plane.count, gaps, mask->present());
    if (gaps != nullptr) simd::fill_gaps(plane.width, plane.data, plane.count, gaps, 0);
  };
  // One pass undoes a lag of 1 with the lag before it, and the last pass also restores the floats' order.
  while (!lags.empty()) {
    const bool paired = lags.size() > 1 && lags.back() == 1 && (gaps == nullptr || lags[lags.size() - 2] == 1);
    if (paired) lags.pop_back();
    const size_t lag = lags.back();
    lags.pop_back();
    if (lag > 1) open_gaps();
    simd::accumulate(plane.width, plane.data, gaps_are_open ? plane.count : mask->present(), lag,
                     lags.empty() ? std::exchange(flip, 0) : 0, paired);
  }
  if (!gaps_are_open) open_gaps();
  simd::reorder(plane.width, plane.data, plane.count, flip, plane.data);
}

}  // namespace

void encode_predicted(const Plane& plane, const Prediction& prediction, const Coder& coder, uint8_t* work,
                      StreamWriter& out) {
  // Bins suit an entropy coder; what finds matches does better with whole bytes.
  const bool binned = coder.codec == CodecId::ans && plane.width >= 4;
  const bool packed = coder.codec == CodecId::bitpack;
  out.note(prediction.lags.size() << kFlagBits | (binned ? kBinned : 0) | (prediction.low_zeros ? kShifted : 0) |
           (packed ? kPacked : 0));
  for (const size_t lag : prediction.lags) out.note(lag);
  const bool as_they_are =
      prediction.lags.empty() && !prediction.low_zeros && plane.flip() == 0 && bits_of(prediction.mask) == nullptr;
  if (!as_they_are) subtract_predictions(plane, prediction, work);

  const Plane residuals{plane, as_they_are ? plane.data : work,
                        bits_of(prediction.mask) != nullptr ? prediction.mask->present() : plane.count};
  if (prediction.low_zeros) {
    out.note(*prediction.low_zeros);
    Scratch shifts(shift_count(residuals.count));
    simd::remove_low_zeros(plane.width, work, residuals.count, shifts.data());
    out.add(shifts.bytes(), packed ? Coder{CodecId::ans, kHurriedAns} : coder);
  }
  if (packed) return encode_packed(residuals, out);
  if (!binned) {
    encode_columns(residuals, {.zigzag = true}, !finds_matches(coder.codec), coder, out);
    return;
  }
  Scratch bins(residuals.count);
  size_t extra_size = 0;
  out.add_raw(residuals.size() + simd::kBinSlack, [&](uint8_t* extra) {
    return extra_size = simd::split_bins(plane.width, residuals.data, residuals.count, bins.data(), extra);
  });
  out.add(bins.bytes(), {CodecId::ans, extra_size > kManyExtraBytes ? kHurriedAns : coder.level});
}

void decode_predicted(const MutablePlane& plane, const Mask* mask, StreamReader& in) {
  const uint64_t flags = in.number(2 * kPacked - 1);
  Lags lags(flags % kPacked >> kFlagBits);
  require_intact(lags.size() <= kMostLags && (~flags & (kPacked | kBinned)) != 0, "a predictor has unknown flags");
  uint32_t longest = UINT32_MAX;
  for (uint32_t& lag : lags) longest = lag = static_cast<uint32_t>(in.number(longest));
  require_intact(longest > 0, "a predictor has a lag of zero");

  const MutablePlane residuals{plane, plane.data, bits_of(mask) != nullptr ? mask->present() : plane.count};
  const bool shifted = (flags & kShifted) != 0;
  const int low_zeros = shifted ? static_cast<int>(in.number(8 * plane.width - 1)) : 0;
  Scratch shifts(shifted ? shift_count(residuals.count) : 0);
  in.read(shifts.bytes());
  if ((flags & kPacked) != 0) {
    decode_packed(residuals, in);
  } else if ((flags & kBinned) != 0) {
    const ByteView extra = in.view_raw();
    Scratch bins(residuals.count);
    require_intact(plane.width >= 4 && simd::merge_bins(plane.width, in.view(bins.bytes()).data(), residuals.count,
                                                        extra.data(), extra.size(), plane.data),
                   "its bins and their extra bits disagree");
  } else {
    decode_columns(residuals, {.zigzag = true}, in);
  }
  if (shifted) simd::restore_low_zeros(plane.width, plane.data, residuals.count, shifts.data());
  add_predictions(plane, std::move(lags), mask, plane.flip(low_zeros));
}

}  // namespace hcompress::codecs
