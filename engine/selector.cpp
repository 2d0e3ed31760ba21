#include "engine/selector.h"

#include <cmath>

#include "codecs/exact_math.h"
#include "codecs/transforms/transforms.h"
#include "engine/candidates.h"

namespace hcompress::engine {
namespace {

using codecs::CodecId;
using codecs::Transform;

// With fewer rows, each field's tables and analysis cost more than they gain.
constexpr size_t kFewestRowsForFields = 128;
constexpr size_t kMostAxes = 4;
constexpr size_t kMostTried = 4;
// Copying, which is all that storing a slab as it is, or filling a constant one, takes.
constexpr double kCopySpeed = 10e9;

// The distances between neighbours along each axis, in values of that part.
std::vector<uint32_t> axes_of(const codecs::Part& part, std::span<const uint32_t> shape, size_t count) {
  std::vector<uint32_t> axes{1};
  size_t lag = 1;
  const auto add = [&](size_t length) {
    if (length > 1 && lag < count && (lag *= length) < count && axes.size() < kMostAxes) axes.push_back(lag);
  };
  add(part.values);
  std::for_each(shape.rbegin(), shape.rend(), add);
  return axes;
}

Analysis analyze(const codecs::Part& part, ByteView elements, const codecs::Layout& layout) {
  codecs::Scratch memory;
  const codecs::Plane plane = codecs::gather(part, elements, layout.element_size(), memory.buffer());
  return {plane, axes_of(part, layout.shape, plane.count)};
}

// Not every codec is modelled with every transform. A pinned one gets the transform that its nearest relative would.
bool stands_in_for(const codecs::Coder& coder, CodecId pinned) {
  if (pinned == CodecId::ans || pinned == CodecId::bitpack) return coder.codec == pinned;
  const bool no_entropy_stage = pinned == CodecId::lz4 || pinned == CodecId::lz4fast || pinned == CodecId::lz4hc ||
                                pinned == CodecId::snappy || pinned == CodecId::blosc;
  return coder.level == 1 && coder.codec == (no_entropy_stage ? CodecId::lz4 : CodecId::zstd);
}

int level_for(CodecId codec, config::Priority priority) {
  const codecs::Levels& levels = codecs::codec_of(codec).levels;
  if (priority == config::Priority::balanced) return levels.middling;
  return priority == config::Priority::fast ? levels.quick : levels.thorough;
}

// The mean of max(0, x) for a normal x, by a parabola that needs no library function.
double expected_gain(double mean, double deviation) {
  const double reach = 1.7 * deviation;
  return mean >= reach ? mean : mean <= -reach ? 0 : (mean + reach) * (mean + reach) / (4 * reach);
}

// Such candidates err together, so one of them says what the other would have.
bool are_alike(const Estimate& first, const Estimate& second) {
  const Candidate& a = candidates()[first.candidate];
  const Candidate& b = candidates()[second.candidate];
  return a.transform == b.transform && codecs::finds_matches(a.coder.codec) == codecs::finds_matches(b.coder.codec);
}

}  // namespace

std::vector<Estimate> shortlist(const std::vector<Estimate>& estimates, Goal goal) {
  if (goal.relative) goal.bandwidth /= std::ranges::max(estimates, {}, &Estimate::ratio).ratio;
  std::vector<Estimate> chosen{std::ranges::min(estimates, {}, [&](const Estimate& e) { return cost_of(e, goal); })};
  while (chosen.size() < kMostTried) {
    const Estimate leader = std::ranges::max(chosen, {}, &Estimate::ratio);
    const Estimate* best = nullptr;
    double best_worth = 0;
    for (const Estimate& rival : estimates) {
      if (std::ranges::any_of(chosen, [&](const Estimate& tried) { return are_alike(tried, rival); })) continue;
      const double deviation = std::sqrt(leader.spread * leader.spread + rival.spread * rival.spread);
      const double gain = expected_gain(codecs::portable_log2(rival.ratio / leader.ratio), deviation);
      if (gain == 0) continue;
      const double saved = (1 - codecs::portable_exp2(-gain)) / leader.ratio;
      const double slower_reads = std::max(0.0, 1 / rival.decompress_speed - 1 / leader.decompress_speed) / 2;
      const double worth = goal.weights.ratio * saved / goal.bandwidth - goal.weights.compress / rival.compress_speed -
                           goal.weights.decompress * slower_reads;
      if (worth > best_worth) {
        best_worth = worth;
        best = &rival;
      }
    }
    if (best == nullptr) break;
    chosen.push_back(*best);
  }
  return chosen;
}

double cost_of(const Estimate& estimate, const Goal& goal) {
  return goal.weights.compress / estimate.compress_speed + goal.weights.decompress / estimate.decompress_speed +
         goal.weights.ratio / (estimate.ratio * goal.bandwidth);
}

SlabPlan::SlabPlan(ByteView slab, const codecs::Layout& layout, const Options& options)
    : priority_(options.priority), codec_(options.pinned_codec()), transform_(options.pinned_transform()) {
  const codecs::DefaultFloatEnvironment environment;
  goal_ = options.goal();
  const ByteView elements = slab.first(slab.size() - slab.size() % layout.element_size());
  if (elements.empty() || codec_ == CodecId::none) return;

  const codecs::Part whole = codecs::whole_of(layout.fields);
  const bool has_parts = codecs::parts_of(layout.fields).size() > 1;
  const bool only_by_part =
      transform_ == Transform::fields || (has_parts && transform_ && !codecs::accepts(*transform_, whole.type));
  // Neither names a way to code a plane that is not constant.
  if (transform_ == Transform::fields || transform_ == Transform::constant) transform_.reset();
  if (!only_by_part) whole_ = analyze(whole, elements, layout);
  if (only_by_part ||
      (has_parts && !transform_ && !whole_->is_constant() && elements.size() / whole.size() >= kFewestRowsForFields)) {
    choose_for_parts(elements, layout);
  }
}

void SlabPlan::choose_for_parts(ByteView elements, const codecs::Layout& layout) {
  const std::vector<codecs::Part> parts = codecs::parts_of(layout.fields);
  std::vector<Analysis> analyses;
  std::vector<std::vector<Estimate>> estimates;
  double least_size = 0;
  for (const codecs::Part& part : parts) {
    const Analysis& analysis = analyses.emplace_back(analyze(part, elements, layout));
    const auto& own = estimates.emplace_back(estimates_for(analysis, Model::built_in()));
    least_size += static_cast<double>(analysis.size()) / std::ranges::max(own, {}, &Estimate::ratio).ratio;
  }
  // A byte has one price in all the fields.
  const auto total = static_cast<double>(elements.size());
  const Goal goal{goal_.weights, goal_.bandwidth * (goal_.relative ? least_size / total : 1), false};

  double size = 0;
  double compress_time = total / kCopySpeed;
  double decompress_time = total / kCopySpeed;
  for (size_t p = 0; p < parts.size(); ++p) {
    const std::vector<Estimate> tried = shortlist(estimates[p], goal);
    const auto bytes = static_cast<double>(analyses[p].size());
    by_part_.emplace_back();
    for (const Estimate& estimate : tried) {
      by_part_.back().push_back(method_for(analyses[p], estimate.candidate));
      compress_time += bytes / estimate.compress_speed;
    }
    size += bytes / tried.front().ratio;
    decompress_time += bytes / tried.front().decompress_speed;
    fields_.spread += bytes / tried.front().ratio * tried.front().spread;
  }
  fields_ = {kFieldsCandidate, total / size, total / compress_time, total / decompress_time, fields_.spread / size};
}

std::vector<Estimate> SlabPlan::estimates_for(const Analysis& analysis, const Model& model) const {
  if (analysis.is_constant()) {
    return {{kConstantCandidate, std::max(1.0, static_cast<double>(analysis.size()) / 48), kCopySpeed, kCopySpeed}};
  }
  std::vector<Estimate> estimates;
  estimates.reserve(candidates().size());
  for (size_t c = 0; c < candidates().size(); ++c) {
    const Candidate& candidate = candidates()[c];
    const bool allowed =
        transform_ ? candidate.transform == transform_ && (!codec_ || estimates.empty())
                   : analysis.suits(candidate.transform) && (!codec_ || stands_in_for(candidate.coder, *codec_));
    if (!allowed || !is_modelled(c) || (codec_ && c == kNoCompression)) continue;
    estimates.push_back(model.predict(c, analysis.features(candidate.transform, candidate.coder.codec)));
  }
  // Only `bitpack` on values that are not numbers leaves none.
  if (estimates.empty())
    estimates.push_back(model.predict(kPlainestCandidate, analysis.features(Transform::none, CodecId::ans)));
  return estimates;
}

codecs::Method SlabPlan::method_for(const Analysis& analysis, size_t candidate) const {
  const Candidate& chosen = candidates()[candidate];
  if (!codec_ || candidate == kNoCompression) return analysis.method(chosen.transform, chosen.coder);
  return analysis.method(chosen.transform, {*codec_, level_for(*codec_, priority_)});
}

std::vector<Estimate> SlabPlan::estimates(const Model& model) const {
  const codecs::DefaultFloatEnvironment environment;
  std::vector<Estimate> estimates;
  if (whole_) estimates = estimates_for(*whole_, model);
  if (!by_part_.empty()) estimates.push_back(fields_);
  if (estimates.empty() || (estimates.front().candidate != kNoCompression && !codec_ && !transform_ && whole_)) {
    estimates.insert(estimates.begin(), {kNoCompression, 1, kCopySpeed, kCopySpeed});
  }
  return estimates;
}

std::optional<Features> SlabPlan::features(size_t candidate) const {
  const Candidate& asked = candidates()[candidate];
  if (!whole_ || codec_ || !is_modelled(candidate) || !whole_->suits(asked.transform)) return std::nullopt;
  const codecs::DefaultFloatEnvironment environment;
  return whole_->features(asked.transform, asked.coder.codec);
}

codecs::Recipe SlabPlan::recipe(size_t candidate) const {
  if (candidate == kFieldsCandidate) return {.by_part = by_part_};
  if (!whole_) return {};
  return {.whole = {method_for(*whole_, candidate)}};
}

codecs::Recipe SlabPlan::best_recipe() const {
  const codecs::DefaultFloatEnvironment environment;
  codecs::Recipe best;
  for (const Estimate& estimate : shortlist(estimates(Model::built_in()), goal_)) {
    if (estimate.candidate == kFieldsCandidate) {
      best.by_part = by_part_;
    } else if (whole_) {
      best.whole.push_back(method_for(*whole_, estimate.candidate));
    }
  }
  return best;
}

}  // namespace hcompress::engine
