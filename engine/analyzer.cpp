#include "engine/analyzer.h"

#include "codecs/exact_math.h"
#include "codecs/transforms/transforms.h"

namespace hcompress::engine {
namespace {

using codecs::CodecId;
using codecs::portable_log2;
using codecs::Transform;

// A sample cannot tell anything rarer from nothing at all.
constexpr double kLeastShare = 1.0 / 512;
// With more distinct values than this, a table of them cannot pay.
constexpr double kMostNovelty = 0.92;
// Headers and tables.
constexpr double kFixedBytes = 64;

double log_share(double share) { return portable_log2(kLeastShare + share * (1 - kLeastShare)); }

bool predicts(Transform transform) { return transform >= Transform::lorenzo && transform <= Transform::repeat; }

}  // namespace

Analysis::Analysis(const codecs::Plane& plane, std::span<const uint32_t> axes)
    : type_(plane), count_(plane.count), constant_(codecs::is_constant(plane.bytes(), plane.width)) {
  if (constant_) return;
  const Sample sample(plane);
  bytes_ = measure_bytes(sample);
  const double raw_bits = 8 * static_cast<double>(plane.width);
  const double changing = std::max(1 - bytes_.flat, kLeastShare);
  double bits = raw_bits * bytes_.column_changes;
  repetition_ =
      measure_repetition(plane, raw_bits * std::min(bytes_.column_changes, bytes_.delta_entropy) / changing * 0.75);
  if (plane.is_number()) {
    measure_numbers(sample, axes);
    bits = std::min({bits, lorenzo_.entropy, narrow_.entropy, masked_.entropy, step_.entropy});
  }

  // A value that recurs costs about the logarithm of the number of distinct ones, and less where they recur in order.
  const double novel = repetition_.value_novelty;
  const double id_bits = portable_log2(repetition_.distinct);
  const double value_bits = std::max(raw_bits * bytes_.column_changes / changing, 1.0);
  repeat_bits_ = novel * std::min(narrow_.entropy, raw_bits) +
                 (1 - novel) * changing * id_bits * (0.2 + 0.6 * repetition_.sequence_novelty) + 0.1;
  const double upper_share = bytes_.upper_changes / std::max(bytes_.column_changes, kLeastShare);
  common_[feature("one")] = 1;
  common_[feature("log_sequences")] = log_share(0.04 + 0.96 * repetition_.sequence_novelty);
  common_[feature("log_upper")] =
      log_share(1 - 0.9 * upper_share * (1 - repetition_.upper_novelty / std::max(repetition_.sequence_novelty, 1e-9)));
  common_[feature("log_values")] = log_share(novel + (1 - novel) * std::min(1.0, (id_bits + 4) / value_bits));
  common_[feature("log_changing")] = log_share(changing);
  common_[feature("per_byte")] = 1 / static_cast<double>(std::min<size_t>(plane.width, 8));
  common_[feature("smallness")] = portable_log2(1 + 16384 / static_cast<double>(std::max<size_t>(size(), 1024)));
  common_[feature("distinct")] = repetition_.distinct / static_cast<double>(count_);
  common_[feature("opaque")] = plane.is_number() ? 0.0 : 1.0;
  common_[feature("log_probe")] = log_share(bytes_.probe);
  common_[feature("log_best")] = log_share(bits / raw_bits);
}

void Analysis::measure_numbers(const Sample& sample, std::span<const uint32_t> axes) {
  fill_ = find_fill(sample);
  const std::optional<uint64_t> fill = fill_ ? std::optional(fill_->bits) : std::nullopt;
  levels_ = measure_levels(sample, fill);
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
  double rank_bits = 0;
  if (levels_.grid) {
    ResidualProbe steps(sample, {fill, 0, levels_.grid});
    std::tie(lags_, packing_lags_) = steps.search(axes);
    const ResidualCost cost = both([&](const codecs::Lags& lags) { return steps.cost(lags); });
    step_ = with_mask(cost, levels_.correction_bits);
    rank_bits = cost.entropy;
  } else {
    std::tie(lags_, packing_lags_) = probe.search(axes);
  }
  const ResidualCost plain = both([&](const codecs::Lags& lags) { return probe.cost(lags); });
  const ResidualCost narrowed = both([&](const codecs::Lags& lags) { return probe.narrowed_cost(lags); });
  narrows_ = narrowed.entropy < plain.entropy - 0.3;
  masked_ = with_mask(narrows_ ? narrowed : plain, 0);
  narrow_ = narrowed;
  lorenzo_ = plain;
  if (fill_) {
    ResidualProbe unmasked(sample, {std::nullopt, levels_.low_zeros});
    narrow_ = lorenzo_ = both([&](const codecs::Lags& lags) { return unmasked.cost(lags); });
  }
  if (!levels_.grid) step_ = masked_;

  if (repetition_.value_novelty > kMostNovelty) return;
  // The gaps in a sample are wider than those among all the values, and their logarithm is biased by Euler's constant.
  const double thinning =
      std::max(1.0, repetition_.distinct / static_cast<double>(std::max<size_t>(1, levels_.sampled)));
  const double gap_bits = std::max(0.0, levels_.gap_bits - portable_log2(thinning) + 0.83 * (1 - 1 / thinning));
  if (!levels_.grid) {
    const auto whole_bits = static_cast<int>(gap_bits);
    rank_bits = std::max(0.0, probe.coarsened_cost(lags_, whole_bits).entropy - (gap_bits - whole_bits));
    rank_bits = std::min(rank_bits, portable_log2(repetition_.distinct) + 0.7);
  }
  const double table_bits = (levels_.grid ? 4 : gap_bits + 1.5) * repetition_.distinct / static_cast<double>(count_);
  dictionary_bits_ = present * rank_bits + mask_bits + table_bits;
}

bool Analysis::suits(Transform transform) const {
  if (constant_ || transform == Transform::constant) return constant_ && transform == Transform::constant;
  if (!codecs::accepts(transform, type_)) return false;
  switch (transform) {
    case Transform::shuffle:
    case Transform::isobar:
      return type_.width > 1;
    case Transform::narrow:
      return narrows_ && !fill_;
    case Transform::masked:
      return fill_.has_value();
    case Transform::step:
      return levels_.grid.has_value();
    case Transform::dictionary:
    case Transform::repeat:
      return repetition_.value_novelty <= kMostNovelty;
    default:
      return true;
  }
}

std::pair<double, double> Analysis::size_and_work(Transform transform, CodecId codec) const {
  const double raw_bits = 8 * static_cast<double>(type_.width);
  const bool matches = codecs::finds_matches(codec);
  if (transform == Transform::none) {
    return {codec == CodecId::none ? 1 : bytes_.entropy * (matches ? 1 - bytes_.flat : 1), 1};
  }
  if (transform == Transform::delta) return {bytes_.delta_entropy, bytes_.busy};
  if (!predicts(transform) || !type_.is_number()) {
    return {matches ? bytes_.column_changes : (bytes_.column_entropy + bytes_.column_changes) / 2, bytes_.busy};
  }
  const bool recurs = repetition_.value_novelty <= kMostNovelty;
  ResidualCost cost = lorenzo_;
  if (transform == Transform::narrow) cost = narrow_;
  if (transform == Transform::masked) cost = masked_;
  if (transform == Transform::step) cost = step_;
  if (transform == Transform::dictionary && recurs) cost.entropy = dictionary_bits_;
  if (transform == Transform::repeat && recurs) cost.entropy = repeat_bits_;
  const double size = std::min(1.1, (codec == CodecId::bitpack ? cost.packed : cost.entropy) / raw_bits);
  const bool corrected = transform == Transform::step && levels_.correction_bits > 0;
  return {size, std::min(1.0, cost.entropy) * (corrected ? 16 : 8) / raw_bits};
}

Features Analysis::features(Transform transform, CodecId codec) const {
  const auto [share, busy] = size_and_work(transform, codec);
  const double total = share + kFixedBytes / static_cast<double>(std::max<size_t>(size(), 256));
  Features features = common_;
  features[feature("log_size")] = log_share(total);
  features[feature("size")] = total;
  features[feature("busy")] = busy;
  features[feature("lags")] =
      predicts(transform) ? static_cast<double>((codec == CodecId::bitpack ? packing_lags_ : lags_).size()) : 0;
  features[feature("has_fill")] = fill_ ? 1 : 0;
  return features;
}

codecs::Method Analysis::method(Transform transform, const codecs::Coder& coder) const {
  codecs::Method method{transform, coder, coder.codec == CodecId::bitpack ? packing_lags_ : lags_};
  const bool masks =
      transform == Transform::masked || transform == Transform::step || transform == Transform::dictionary;
  if (masks && fill_) method.fill = fill_->bits;
  if (transform == Transform::narrow || (narrows_ && transform != Transform::lorenzo))
    method.low_zeros = levels_.low_zeros;
  method.grid = levels_.grid;
  return method;
}

}  // namespace hcompress::engine
