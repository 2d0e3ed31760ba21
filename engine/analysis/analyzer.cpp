#include "engine/analysis/analyzer.h"

#include "codecs/base/exact_math.h"
#include "codecs/transforms/transforms.h"

namespace hcompress::engine {
namespace {

using codecs::CodecId;
using codecs::portable_log2;
using codecs::Transform;

// A sample cannot tell anything rarer from nothing at all.
constexpr double kLeastShare = 1.0 / 512;
// With more distinct values than this, a table of them cannot pay.
constexpr double kMostNovelty = 0.9;
// Below this many, the count of distinct values is rough, and the sample shows their spacing better.
constexpr double kFewValues = 2000;
// What a match costs of the bytes that it covers.
constexpr double kMatchCost = 0.03;
// Below this size, a codec finds too few long matches to make up for a weak transform.
constexpr size_t kSmallPlane = 65536;
// With fewer bits for each step on a grid, values and short runs of them recur by chance.
constexpr double kFewBits = 3;
// Headers and tables.
constexpr double kFixedBytes = 64;

double log_share(double share) { return portable_log2(kLeastShare + share * (1 - kLeastShare)); }

// Fitted taps pay for their storage and time only in a plane of so many values, with so many bits in each.
constexpr size_t kFewestToFit = 8192;
constexpr double kFewestBitsToFit = 2;
constexpr double kLeastFittingGain = 0.03;
constexpr double kMostGapsToFit = 0.1;
constexpr size_t kFewestToMix = 1024;
constexpr double kLeastGainToMix = 0.7;  // bits, for taps along the axes to be worth trying before the mixing
constexpr codecs::Fitting kThoroughFitting{24, 0.004, 200};

bool predicts(Transform transform) {
  return (transform >= Transform::lorenzo && transform <= Transform::repeat) || codecs::is_fitted(transform);
}

}  // namespace

Analysis::Analysis(const codecs::Plane& plane, std::span<const uint32_t> axes, bool thorough,
                   const std::optional<codecs::simd::Grid>& grid)
    : type_(plane),
      count_(plane.count),
      constant_(codecs::is_constant(plane.bytes(), plane.width)),
      rounded_(grid),
      axes_(axes.begin(), axes.end()) {
  if (constant_) return;
  const Sample sample(plane);
  bytes_ = measure_bytes(sample);
  const size_t searched = thorough || plane.width == 8 ? count_ : (count_ + 3) / 4;
  repetition_ = measure_repetition({plane, plane.data + (count_ - searched) / 2 * plane.width, searched}, axes,
                                   bytes_.column_changes);
  double matched = 0;
  for (size_t c = 0; c < bytes_.by_column.size(); ++c)
    matched += bytes_.by_column[c] * (1 - repetition_.column_novelty[c]);
  const double novelty = bytes_.column_changes > 0 ? 1 - matched / bytes_.column_changes : repetition_.sequence_novelty;
  unmatched_ = kMatchCost + (1 - kMatchCost) * novelty;

  double bits = raw_bits() * bytes_.column_changes;
  if (plane.is_number()) {
    measure_numbers(sample, axes, grid);
    if (grid && thorough && is_on_grid() && !fill_) smoothness_ = measure_smoothness(plane, axes_, grid->factor);
    if (thorough && may_gain_by_fitting()) fitting_gain_ = measure_fitting_gain(plane, axes_, lags_, prefers_steps());
    bits = std::min({bits, lorenzo_.entropy, narrow_.entropy, masked_.entropy, step_.entropy});
  }
  common_[feature("one")] = 1;
  common_[feature("log_changing")] = log_share(changing());
  common_[feature("per_byte")] = 1 / static_cast<double>(std::min<size_t>(plane.width, 8));
  common_[feature("smallness")] = portable_log2(1 + 16384 / static_cast<double>(std::max<size_t>(size(), 1024)));
  common_[feature("distinct")] = std::min(1.0, repetition_.distinct / static_cast<double>(searched));
  common_[feature("opaque")] = plane.is_number() ? 0 : 1;
  common_[feature("has_fill")] = fill_ ? 1 : 0;
  common_[feature("log_best")] = log_share(bits / raw_bits());
}

bool Analysis::is_on_grid() const { return rounded_ && levels_.grid && levels_.correction_bits < 0.5; }

bool Analysis::prefers_steps() const { return levels_.grid && step_.entropy < masked_.entropy; }

double Analysis::unfitted_bits() const { return prefers_steps() ? step_.entropy : masked_.entropy; }

// Taps cannot go below the noise of rounding, which the gains along several axes may together.
double Analysis::fitted_bits() const { return std::max(unfitted_bits() - fitting_gain_, 0.5 * unfitted_bits()); }

// Taps would have to predict across gaps, and cannot follow low zeros that differ from place to place.
bool Analysis::may_gain_by_fitting() const {
  const bool has_halves = type_.kind == codecs::Kind::floating && !type_.is_wide_float();
  return count_ >= kFewestToFit && unfitted_bits() > kFewestBitsToFit && !has_halves &&
         (!fill_ || (fill_->bits == 0 && fill_->share < kMostGapsToFit)) && bytes_.flat < 0.5 &&
         (!narrows_ || levels_.low_zeros > 0);
}

std::optional<double> Analysis::gain_of_fitting_a_signal() const {
  if (axes_.size() != 1 || fitting_gain_ <= 0) return std::nullopt;
  return unfitted_bits() / fitted_bits();
}

double Analysis::changing() const { return std::max(1 - bytes_.flat, kLeastShare); }

void Analysis::measure_numbers(const Sample& sample, std::span<const uint32_t> axes,
                               const std::optional<codecs::simd::Grid>& grid) {
  fill_ = find_fill(sample, grid);
  const std::optional<uint64_t> fill = fill_ ? std::optional(fill_->bits) : std::nullopt;
  levels_ = measure_levels(sample, fill, grid);
  const double present = fill_ ? 1 - fill_->share : 1;
  const double mask_bits = fill_ ? std::min(1.0, 7 * fill_->edges) : 0;
  const auto with_mask = [&](ResidualCost cost, double more) {
    return ResidualCost{present * (cost.entropy + more) + mask_bits, present * (cost.packed + 2 * more) + mask_bits};
  };
  // `cost` prices both lists of lags, each for its own coder.
  const auto both = [this](const auto& cost) {
    const ResidualCost first = cost(lags_);
    return ResidualCost{first.entropy, packing_lags_ == lags_ ? first.packed : cost(packing_lags_).packed};
  };

  // The lags are searched once, on the most promising mapping, and serve the others too.
  ResidualProbe probe(sample, {fill, levels_.low_zeros});
  std::optional<double> step_bits;
  if (levels_.grid) {
    ResidualProbe steps(sample, {fill, 0, levels_.grid});
    const ResidualCost cost = steps.search(axes, lags_, packing_lags_);
    step_ = with_mask(cost, levels_.correction_bits);
    step_bits = cost.entropy;
  }
  const ResidualCost plain = levels_.grid ? both([&](const codecs::Lags& lags) { return probe.cost(lags); })
                                          : probe.search(axes, lags_, packing_lags_);
  ResidualCost narrowed = plain;
  if (const std::optional<ResidualCost> cost = probe.narrowed_cost(lags_)) {
    narrowed = {cost->entropy, plain.packed - (plain.entropy - cost->entropy)};
  }
  narrows_ = narrowed.entropy < plain.entropy - 0.3;
  masked_ = with_mask(narrows_ ? narrowed : plain, 0);
  narrow_ = narrowed;
  lorenzo_ = plain;
  if (fill_) {
    ResidualProbe unmasked(sample, {std::nullopt, levels_.low_zeros});
    narrow_ = lorenzo_ = both([&](const codecs::Lags& lags) { return unmasked.cost(lags); });
  }
  if (!levels_.grid) step_ = masked_;

  if (type_.width == 1 || (type_.width > 2 && repetition_.value_novelty > kMostNovelty)) return;
  if (rounded_ && step_bits) *step_bits = std::max(0.0, *step_bits - portable_log2(levels_.steps_apart) * changing());
  if (!is_on_grid() || levels_.steps_apart > 1) price_dictionary(probe, step_bits);
  if (dictionary_bits_) *dictionary_bits_ = present * *dictionary_bits_ + mask_bits;
  if (!is_on_grid() || step_.entropy > kFewBits) price_repeats();
}

void Analysis::price_dictionary(ResidualProbe& probe, std::optional<double> step_bits) {
  const auto sampled = static_cast<double>(std::max<size_t>(2, levels_.sampled));
  double gap_bits = levels_.small_gap_bits;
  if (type_.width == 2 || repetition_.distinct < kFewValues) {
    const double from_gaps = sampled * codecs::portable_exp2(levels_.mean_gap_bits - gap_bits);
    repetition_.distinct =
        std::clamp(from_gaps, sampled, std::max(sampled, type_.width == 2 ? 65536 : 2 * repetition_.distinct + 256));
  } else {
    // A sample's gaps are wider than those among all the values, and their logarithm is biased by Euler's constant.
    gap_bits = std::min(gap_bits, levels_.mean_gap_bits - portable_log2(repetition_.distinct / sampled) + 0.83);
  }
  if (gap_bits < 0.5 && !step_bits) return;  // the values are their own ranks

  const auto whole_bits = static_cast<int>(gap_bits);
  const auto in_ranks = [&](const codecs::Lags& lags) {
    return probe.coarsened_cost(lags, whole_bits).entropy - (gap_bits - whole_bits) * changing();
  };
  double rank_bits = step_bits ? *step_bits : in_ranks(lags_);
  // Unevenly spaced levels make a smooth field rough: a step of k ranks is uncertain by the root of k.
  if (!step_bits && lags_.size() > 1) rank_bits = std::max(rank_bits, in_ranks({lags_.back()}) / 2 + 1.5 * changing());
  if (!step_bits) rank_bits = std::max(rank_bits, 2 * changing());
  // Like the ranks' bits, the table's are for each value present.
  const double present_count = static_cast<double>(count_) * (fill_ ? 1 - fill_->share : 1);
  const double table_bits =
      (step_bits ? 5 + levels_.correction_bits : gap_bits + 2) * repetition_.distinct / present_count;
  dictionary_bits_ = std::clamp(rank_bits, 0.0, portable_log2(repetition_.distinct) + 0.7) + table_bits;
}

// A value that recurs costs the logarithm of the number of distinct ones, and next to nothing where they recur in
// order.
void Analysis::price_repeats() {
  const double novel = repetition_.value_novelty;
  const double id_bits = 1 + (1 - repetition_.in_order) * portable_log2(repetition_.distinct);
  const double value_bits = std::min(raw_bits(), 1.1 * narrow_.entropy / changing());
  if (type_.width == 2 || id_bits > value_bits - 4) return;
  repeat_bits_ =
      changing() * (novel * value_bits + (1 - novel) * id_bits + 4 * novel * (1 - novel) * (1 - repetition_.in_order));
}

bool Analysis::suits(Transform transform) const {
  if (constant_ || transform == Transform::constant) return constant_ && transform == Transform::constant;
  if (!codecs::accepts(transform, type_)) return false;
  switch (transform) {
    case Transform::shuffle:
    case Transform::isobar:
      return type_.width > 1;
    case Transform::delta:
      return !type_.is_number() || size() >= kSmallPlane;
    case Transform::narrow:
      return narrows_ && !fill_;
    case Transform::masked:
      return fill_.has_value();
    case Transform::step:
    case Transform::context:
      return levels_.grid.has_value();
    case Transform::fitted:
      return fitting_gain_ > kLeastFittingGain * unfitted_bits();
    case Transform::mixed:
      return count_ >= kFewestToMix;
    case Transform::dictionary:
      return dictionary_bits_.has_value();
    case Transform::repeat:
      return repeat_bits_.has_value();
    default:
      return true;
  }
}

bool Analysis::has_repeated_sequences() const {
  return unmatched_ < kMostNovelty || (values_make_matches() && repetition_.value_novelty < 0.5);
}

// A float that recurs makes a match by itself, where no grid explains it. A small integer does not.
bool Analysis::values_make_matches() const { return type_.is_wide_float() && !levels_.grid && size() >= kSmallPlane; }

bool Analysis::has_repeats() const {
  return std::min({unmatched_, repetition_.shape_novelty, values_make_matches() ? repetition_.value_novelty : 1}) <
         kMostNovelty;
}

bool Analysis::is_promising(Transform transform, CodecId codec) const {
  // The transforms before `step` are blind to the grid.
  if (is_on_grid() && transform < Transform::step && codec != CodecId::none) return false;
  // With so few bits, `context` does better than mixing.
  if (is_on_grid() && transform == Transform::mixed && step_.entropy < kFewestBitsToFit) return false;
  const bool is_heavy =
      transform == Transform::primacy || (codecs::finds_matches(codec) && codecs::codes_entropy(codec));
  if (type_.is_number() && type_.width > 1 && is_heavy && !has_repeats() &&
      !(narrows_ && transform == Transform::lorenzo && size() >= kSmallPlane)) {
    return false;
  }
  if (transform != Transform::none || codec == CodecId::none || !type_.is_number() || type_.width == 1) return true;
  const double novelty = std::min({repetition_.value_novelty + 0.3, repetition_.sequence_novelty, changing() + 0.3});
  return codecs::finds_matches(codec) && novelty < kMostNovelty;
}

Analysis::Outlook Analysis::byte_outlook(Transform transform, CodecId codec) const {
  if (codec == CodecId::none) return {1, 0};
  if (codec == CodecId::bitpack) return {bytes_.packed, bytes_.busy};
  const bool whole = transform == Transform::none;
  if (!codecs::finds_matches(codec)) {
    return whole ? Outlook{std::min(bytes_.entropy, changing()), 1}
                 : Outlook{(bytes_.column_entropy + bytes_.column_changes) / 2, bytes_.busy};
  }
  const double waste = codecs::codes_entropy(codec) ? 1 : 1.9;
  if (whole) {
    const double matched = kMatchCost + (1 - kMatchCost) * repetition_.sequence_novelty;
    const double novel = repetition_.value_novelty;
    const double values =
        novel + (1 - novel) * std::min(1.0, (portable_log2(repetition_.distinct) + 4 * waste) / raw_bits());
    const double bytes = std::min({waste * bytes_.entropy, changing() * values,
                                   bytes_.probe * (0.4 + 0.3 * waste) + (bytes_.probe > 0.95 ? 1 : 0)});
    return {bytes * matched, 1, matched};
  }
  const double columns = waste > 1 ? bytes_.column_runs : bytes_.column_changes;
  const double deltas = bytes_.delta_entropy * columns / std::max(bytes_.column_changes, kLeastShare);
  const double size = (transform == Transform::delta ? std::min(deltas, changing()) : columns) * unmatched_;
  return {std::min(size, share_of_ramps(codec)), bytes_.busy, unmatched_};
}

// Where integers count up evenly, each byte column cycles, and only a break in the count starts a new match.
double Analysis::share_of_ramps(CodecId codec) const {
  constexpr double kBreakCost = 5;      // of what the Lorenzo predictor pays for one
  constexpr double kLeastBits = 0.25;   // for the matches' lengths
  constexpr double kWithEntropy = 0.6;  // what an entropy stage leaves
  if (!type_.is_number() || type_.kind == codecs::Kind::floating || lags_ != codecs::Lags{1}) return 1;
  return (kBreakCost * lorenzo_.entropy + kLeastBits) * (codecs::codes_entropy(codec) ? kWithEntropy : 1) / raw_bits();
}

Analysis::Outlook Analysis::number_outlook(Transform transform, CodecId codec) const {
  ResidualCost cost = lorenzo_;
  if (transform == Transform::narrow) cost = narrow_;
  if (transform == Transform::masked) cost = masked_;
  if (transform == Transform::step) cost = step_;
  if (transform == Transform::dictionary) cost.entropy = dictionary_bits_.value_or(cost.entropy);
  if (transform == Transform::repeat) cost.entropy = repeat_bits_.value_or(cost.entropy);
  if (codecs::is_fitted(transform)) cost.entropy = fitted_bits();
  if (transform == Transform::mixed) cost.entropy = std::min(cost.entropy, dictionary_bits_.value_or(cost.entropy));
  const bool corrected = transform == Transform::step && levels_.correction_bits > 0;
  Outlook outlook{cost.entropy, std::min(1.0, cost.entropy) * (corrected ? 16 : 8) / raw_bits()};
  if (codec == CodecId::bitpack) {
    outlook.size = cost.packed;
  } else if (codecs::finds_matches(codec)) {
    // Byte columns cannot leave out the low zeros of some values and not of others, but do see them.
    if (transform == Transform::lorenzo && narrows_) outlook.size = std::min(outlook.size, narrow_.entropy + 0.5);
    if (!codecs::codes_entropy(codec)) outlook.size = std::min(1.9 * outlook.size, outlook.size + 3.5);
    // A float's shape is that of its high-order bytes alone.
    const double shapes =
        type_.kind == codecs::Kind::floating ? (1 + repetition_.shape_novelty) / 2 : repetition_.shape_novelty;
    outlook.matched = std::min(unmatched_, 2 * kMatchCost + (1 - 2 * kMatchCost) * shapes);
    if (transform == Transform::lorenzo) outlook.size *= outlook.matched;
  }
  outlook.size = std::min(1.1, outlook.size / raw_bits());
  return outlook;
}

Features Analysis::features(Transform transform, CodecId codec) const {
  const bool predicted = predicts(transform) && type_.is_number();
  const Outlook outlook = predicted ? number_outlook(transform, codec) : byte_outlook(transform, codec);
  const double total = outlook.size + kFixedBytes / static_cast<double>(std::max<size_t>(size(), 256));
  Features features = common_;
  features[feature("log_size")] = log_share(total);
  features[feature("size")] = total;
  features[feature("log_matched")] = log_share(outlook.matched);
  features[feature("unseen")] = 0.02 / (0.02 + total);
  features[feature("busy")] = outlook.busy;
  if (predicted)
    features[feature("lags")] = static_cast<double>((codec == CodecId::bitpack ? packing_lags_ : lags_).size());
  if (codecs::finds_matches(codec) || transform == Transform::dictionary || transform == Transform::repeat) {
    features[feature("log_novel")] = log_share(repetition_.value_novelty);
    features[feature("log_probe")] = log_share(bytes_.probe);
  }
  return features;
}

codecs::Method Analysis::method(Transform transform, const codecs::Coder& coder) const {
  codecs::Method method{transform, coder, coder.codec == CodecId::bitpack ? packing_lags_ : lags_};
  const bool masks = transform == Transform::masked || transform == Transform::step || transform == Transform::mixed ||
                     transform == Transform::context || transform == Transform::dictionary;
  if (fill_ && (masks || (transform == Transform::fitted && fill_->bits != 0))) method.fill = fill_->bits;
  if (transform == Transform::narrow || (narrows_ && transform != Transform::lorenzo))
    method.low_zeros = levels_.low_zeros;
  method.grid = levels_.grid;
  if (transform >= Transform::context) method.axes = axes_;
  if (transform == Transform::context) method.log_spacings = smoothness_.log_spacings;
  if (codecs::is_fitted(transform)) {
    if (prefers_steps()) method.mappings.push_back(codecs::Mapping::steps);
    method.mappings.push_back(codecs::Mapping::values);
    if (type_.width == 2 || dictionary_bits_ || repetition_.value_novelty < kMostNovelty)
      method.mappings.insert(method.mappings.end(), {codecs::Mapping::ranks, codecs::Mapping::layers});
    if (transform == Transform::mixed)
      method.fitting = fitting_gain_ > kLeastGainToMix ? kThoroughFitting : codecs::Fitting{0};
  }
  method.distinct = static_cast<size_t>(repetition_.distinct);
  return method;
}

}  // namespace hcompress::engine
