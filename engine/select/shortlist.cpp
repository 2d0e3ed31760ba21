#include "engine/select/shortlist.h"

#include <cmath>

namespace hcompress::engine {
namespace {

constexpr size_t kMostTrials = 6;
// Beyond this ratio or below this size, a percent of the result is too few bytes to spend more time on, unless
// size is nearly all that counts.
constexpr double kHighestPricedRatio = 64;
constexpr double kLeastPricedBytes = 2048;
// The candidate that looks best is the likeliest to have been overrated, the more so the wider its spread.
constexpr double kCaution = 0.25;
// A candidate that the connector has tried on such data has less.
constexpr double kLeastSpreadOfUntried = 0.15;

// The chunk whose coding takes as long as those fixed costs.
constexpr double kSizeOfFixedCosts = 12000;

// Candidates of one family err together, so one of them says what the others would have.
size_t family_of(const Estimate& estimate) {
  const Candidate& candidate = candidates()[estimate.candidate];
  if (estimate.candidate == kNoCompression) return 2 * codecs::kTransformNames.size();
  return 2 * static_cast<size_t>(candidate.transform) + (codecs::finds_matches(candidate.coder.codec) ? 1 : 0);
}

// Distant matches in byte columns are where shuffle and gzip can beat prediction, and where the model is often too
// gloomy. The engine should not lose to that pair, so where it is in doubt it tries a matcher readily.
constexpr size_t kLeastGuardedSize = 131072;
bool guards_against_gzip(const Estimate& estimate) {
  const Candidate& candidate = candidates()[estimate.candidate];
  const bool columns =
      candidate.transform == codecs::Transform::lorenzo || candidate.transform == codecs::Transform::shuffle;
  return columns && candidate.coder.codec == codecs::CodecId::zstd && estimate.spread > 0.35;
}

// How far above this candidate's predicted size the one to beat must be, for the expected saving to be `effort`. With
// errors spread evenly within `reach`, the saving at a distance d is (d + reach)^2 / (4 reach).
double break_even(double effort, double reach) {
  return effort >= reach ? effort : 2 * std::sqrt(reach * effort) - reach;
}

}  // namespace

std::optional<double> Trial::expected() const {
  using codecs::Transform;
  const Candidate& candidate = candidates()[estimate.candidate];
  const bool predicts = (candidate.transform >= Transform::lorenzo && candidate.transform <= Transform::dictionary) ||
                        codecs::is_fitted(candidate.transform);
  return predicts && candidate.coder.codec == codecs::CodecId::ans ? std::optional(1 / estimate.ratio) : std::nullopt;
}

double cost_of(const Estimate& estimate, const Goal& goal) {
  return goal.weights.compress / estimate.compress_speed + goal.weights.decompress / estimate.decompress_speed +
         goal.weights.ratio / (estimate.ratio * goal.bandwidth);
}

std::vector<Trial> shortlist(std::span<const Estimate> estimates, Goal goal, double best_ratio, size_t size) {
  double thrift = 1;
  if (goal.relative) {
    // A small chunk's time is mostly fixed costs. A slower codec adds little to them, but a second attempt adds much.
    const double dilution = 1 + kSizeOfFixedCosts / static_cast<double>(std::max<size_t>(size, 2048));
    const double limit = goal.weights.ratio > 0.9 ? 8 * kHighestPricedRatio : kHighestPricedRatio;
    const double highest = std::clamp(static_cast<double>(size) / kLeastPricedBytes, 2.0, limit);
    goal.bandwidth /= std::min(best_ratio, highest) * dilution;
    thrift = dilution * dilution * dilution * dilution;
  }
  std::array<std::pair<double, const Estimate*>, 2 * codecs::kTransformNames.size() + 1> cheapest{};
  for (const Estimate& estimate : estimates) {
    auto& [cost, holder] = cheapest[family_of(estimate)];
    Estimate cautious = estimate;
    cautious.ratio /= 1 + kCaution * estimate.spread;
    const double own = cost_of(cautious, goal);
    if (holder == nullptr || own < cost) std::tie(cost, holder) = std::pair(own, &estimate);
  }
  const auto absent = std::ranges::remove(cheapest, nullptr, [](const auto& entry) { return entry.second; });
  const std::span families(cheapest.begin(), absent.begin());
  std::ranges::sort(families);

  const double price = goal.weights.ratio / goal.bandwidth;
  if (price == 0 || families.front().second->candidate == kNoCompression) return {{*families.front().second}};
  std::vector<Trial> trials;
  trials.reserve(families.size());
  for (const auto& [cost, estimate] : families) {
    if (estimate->candidate == kNoCompression) continue;
    const double share = 1 / estimate->ratio;
    const double handicap = goal.weights.decompress / estimate->decompress_speed / price;
    double effort = thrift * goal.weights.compress / estimate->compress_speed / price;
    if (size >= kLeastGuardedSize && guards_against_gzip(*estimate)) effort /= 8;
    // A sample has seen too little of such sparse residuals to rule their entropy coder out.
    const bool is_unseen = (goal.relative ? thrift < 2 : estimate->spread > kLeastSpreadOfUntried) &&
                           estimate->ratio > kHighestPricedRatio && Trial{*estimate}.expected();
    const double worth_above = share + handicap + break_even(effort, share * std::min(0.9, 1.5 * estimate->spread));
    trials.push_back({*estimate, is_unseen ? worth_above / 2 : worth_above, handicap});
  }
  // Only the rivals that are likeliest to be worth it stay.
  std::stable_sort(trials.begin() + 1, trials.end(),
                   [](const Trial& a, const Trial& b) { return a.worth_above < b.worth_above; });
  trials.resize(std::min(trials.size(), kMostTrials));
  // Untransformed data is the hardest to predict, and a middling result from it would put off the better rivals.
  std::stable_partition(trials.begin() + 1, trials.end(), [](const Trial& trial) {
    return candidates()[trial.estimate.candidate].transform != codecs::Transform::none;
  });
  return trials;
}

std::vector<Trial> shortlist_within(std::span<const Estimate> estimates, const Goal& goal, double most_share,
                                    size_t size) {
  const double best_ratio = std::ranges::max(estimates, {}, &Estimate::ratio).ratio;
  const double least_ratio = std::min(1 / most_share, best_ratio);
  std::vector<Estimate> enough;
  std::ranges::copy_if(estimates, std::back_inserter(enough), [&](const Estimate& one) {
    // On noise the candidates lie close together, and a second attempt is dear.
    const double doubt = least_ratio < 2 ? 1 + kCaution * one.spread : 0.98;
    return one.ratio == best_ratio || one.ratio / doubt >= least_ratio;
  });
  std::vector<Trial> trials = shortlist(enough, goal, best_ratio, size);
  if (size < kLeastGuardedSize) return trials;
  for (Trial& trial : trials) {
    trial.worth_above = std::min(trial.worth_above, std::max(most_share, 1 / trial.estimate.ratio) * 1.01);
    trial.handicap = 0;
  }
  return trials;
}

}  // namespace hcompress::engine
