#include "engine/select/slab_plan.h"

#include "codecs/base/exact_math.h"
#include "codecs/transforms/transforms.h"
#include "engine/options/rounding.h"

namespace hcompress::engine {
namespace {

using codecs::CodecId;
using codecs::Transform;

// With less, each field's tables and analysis cost more than they gain.
constexpr size_t kLeastBytesPerField = 512;
// A value of bytes this wide is worth compressing by itself, and so few of them make no columns.
constexpr size_t kWideValue = 64;
constexpr size_t kFewestRows = 16;

// A full search for repeats pays where a stored byte is worth this many seconds of compressing.
constexpr double kThoroughAnalysisTime = 3e-9;
// Copying, which is all that storing a slab as it is, or filling a constant one, takes.
constexpr double kCopySpeed = 10e9;
// Taking the fields apart, or putting them together.
constexpr double kStridedCopySpeed = 3e9;

// Above this, the quick filters gain nothing that counts.
constexpr double kShareOfNoise = 0.985;
// A result of less than this share of what the model expects of Blosc is out of its reach.
constexpr double kBeyondTheModel = 0.5;
constexpr size_t kLeastSizeToFollowUp = 131072;
constexpr size_t kLeastSizeToHurry = 131072;

Analysis analyze(const codecs::Part& part, ByteView elements, const codecs::Layout& layout, const Goal& goal,
                 const Accuracy& accuracy) {
  codecs::Scratch memory;
  codecs::Plane plane = codecs::gather(part, elements, layout.element_size(), memory.buffer());
  if (plane.width >= kWideValue && plane.count < kFewestRows) plane = {{plane.kind, 1}, plane.data, plane.size()};
  const bool thorough = goal.weights.ratio / goal.bandwidth > kThoroughAnalysisTime * goal.weights.compress;
  return {plane, codecs::axes_of(part, layout.shape, plane.count), thorough, grid_of(part, layout, accuracy)};
}

// Not every codec is modelled with every transform. A pinned one gets the transform that its nearest relative would.
bool stands_in_for(const codecs::Coder& coder, CodecId pinned) {
  if (pinned == CodecId::ans || pinned == CodecId::bitpack) return coder.codec == pinned;
  return coder.level == 1 && coder.codec == (codecs::codes_entropy(pinned) ? CodecId::zstd : CodecId::lz4);
}

// Each candidate has its own regression, whose error could put a codec with no entropy stage ahead of one that has one.
void keep_in_order(std::vector<Estimate>& estimates) {
  constexpr double kLeastLoss = 0.97;
  std::array<std::array<double, 2>, codecs::kTransformNames.size()> best{};  // by transform, and by whether it matches
  const auto bound = [&best](const Candidate& c) -> double& {
    return best[static_cast<size_t>(c.transform)][codecs::finds_matches(c.coder.codec) ? 1 : 0];
  };
  for (const Estimate& estimate : estimates) {
    const Candidate& candidate = candidates()[estimate.candidate];
    if (codecs::codes_entropy(candidate.coder.codec) && candidate.coder.level <= 1) bound(candidate) = estimate.ratio;
  }
  for (Estimate& estimate : estimates) {
    const Candidate& candidate = candidates()[estimate.candidate];
    if (bound(candidate) == 0) continue;
    if (!codecs::codes_entropy(candidate.coder.codec)) {
      estimate.ratio = std::clamp(bound(candidate) * kLeastLoss, 1.0, estimate.ratio);
    } else if (candidate.coder.codec == CodecId::zstd) {
      estimate.ratio = std::max(estimate.ratio, bound(candidate));
    }
  }
}

size_t index_of(std::string_view candidate) {
  return std::ranges::find(candidates(), candidate, &Candidate::name) - candidates().begin();
}

Estimate predict(const Model& model, size_t candidate, const Analysis& analysis) {
  const Candidate& asked = candidates()[candidate];
  const Candidate& modelled = asked.relative.empty() ? asked : candidates()[index_of(asked.relative)];
  Estimate estimate =
      model.predict(&modelled - candidates().data(), analysis.features(modelled.transform, modelled.coder.codec));
  estimate.candidate = candidate;
  // The regression discounts the sample's gain, which with several axes is often too high.
  if (const auto gain = analysis.gain_of_fitting_a_signal(); gain && asked.transform == Transform::fitted) {
    const Estimate unfitted = predict(model, index_of("lorenzo+ans"), analysis);
    if (unfitted.ratio * *gain > estimate.ratio)
      std::tie(estimate.ratio, estimate.spread) = std::pair(unfitted.ratio * *gain, unfitted.spread);
  }
  if (asked.transform != Transform::context) return estimate;
  // The fewer bits the steps take, the more their context saves, and the quicker it is.
  const auto bytes = static_cast<double>(analysis.width());
  const double bits = 8 * bytes / estimate.ratio;
  const double seconds = 1e-9 * (1 + 7 * std::min(1.0, bits) + 5 * (analysis.is_smooth() ? 0 : bits)) / bytes;
  const double gain = analysis.is_smooth() ? 3 : 1 + 2 / (2 + bits * bits);
  return {candidate, estimate.ratio * gain, 1 / (1 / estimate.compress_speed + seconds),
          1 / (1 / estimate.decompress_speed + seconds), estimate.spread};
}

// Where `fast` would try Blosc's method after its favourite anyway, that goes first, since it usually settles the
// matter. The others then run only to beat bitshuffle, or for a large gain.
void lead_with_blosc(const Analysis& analysis, double favourites_share, std::vector<codecs::Method>& methods) {
  constexpr double kLargeGain = 1.3;
  const auto blosc = std::find_if(methods.begin() + 1, methods.end(), [](const codecs::Method& method) {
    return method.transform == Transform::shuffle && method.coder.codec == CodecId::lz4;
  });
  if (blosc == methods.end() || favourites_share <= blosc->worth_above) return;
  const double enough = std::min(analysis.share_in_bit_planes(), kLargeGain * favourites_share);
  methods.front().worth_above = 0;
  for (auto other = methods.begin(); other != blosc; ++other) other->worth_above = std::max(other->worth_above, enough);
  std::rotate(methods.begin(), blosc, blosc + 1);
}

int level_for(CodecId codec, config::Priority priority) {
  const codecs::Levels& levels = codecs::codec_of(codec).levels;
  if (priority == config::Priority::balanced) return levels.middling;
  return priority == config::Priority::fast ? levels.quick : levels.thorough;
}

}  // namespace

SlabPlan::SlabPlan(ByteView slab, const codecs::Layout& layout, const Options& options)
    : size_(slab.size()),
      element_size_(layout.element_size()),
      priority_(options.priority),
      codec_(options.pinned_codec()),
      transform_(options.pinned_transform()) {
  const codecs::DefaultFloatEnvironment environment;
  goal_ = options.goal();
  // Only compress_once writes wavelets. This is their nearest relative that keeps to the grid.
  if (transform_ == Transform::wavelet) transform_ = Transform::context;
  const ByteView elements = slab.first(slab.size() - slab.size() % layout.element_size());
  if (elements.empty() || codec_ == CodecId::none) return;

  const codecs::Part whole = codecs::whole_of(layout.fields);
  const size_t parts = codecs::parts_of(layout.fields).size();
  const bool has_parts = parts > 1;
  const bool only_by_part =
      transform_ == Transform::fields || (has_parts && transform_ && !codecs::accepts(*transform_, whole.type));
  // Neither names a way to code a plane that is not constant.
  if (transform_ == Transform::fields || transform_ == Transform::constant) transform_.reset();
  if (!only_by_part) whole_ = analyze(whole, elements, layout, goal_, options.accuracy);
  if (only_by_part ||
      (has_parts && !transform_ && !whole_->is_constant() && elements.size() / parts >= kLeastBytesPerField)) {
    choose_for_parts(elements, layout, options.accuracy);
  }
}

void SlabPlan::choose_for_parts(ByteView elements, const codecs::Layout& layout, const Accuracy& accuracy) {
  const std::vector<codecs::Part> parts = codecs::parts_of(layout.fields);
  std::vector<Analysis> analyses;
  std::vector<std::vector<Estimate>> estimates;
  double least_size = 0;
  for (const codecs::Part& part : parts) {
    const Analysis& analysis = analyses.emplace_back(analyze(part, elements, layout, goal_, accuracy));
    const auto& own = estimates.emplace_back(estimates_for(analysis, Model::built_in(), true));
    least_size += static_cast<double>(analysis.size()) / std::ranges::max(own, {}, &Estimate::ratio).ratio;
  }
  // A byte has one price in all the fields.
  const auto total = static_cast<double>(elements.size());

  double size = 0;
  double compress_time = total / kStridedCopySpeed;
  double decompress_time = total / kStridedCopySpeed;
  for (size_t p = 0; p < parts.size(); ++p) {
    const std::vector<Trial> trials = trials_for(&analyses[p], estimates[p], total / least_size, analyses[p].size());
    add_follow_ups(analyses[p], by_part_.emplace_back(methods_for(&analyses[p], trials)));
    const Estimate& expected = trials.front().estimate;
    const auto bytes = static_cast<double>(analyses[p].size());
    size += bytes / expected.ratio;
    compress_time += bytes / expected.compress_speed;
    decompress_time += bytes / expected.decompress_speed;
    fields_.spread += bytes / expected.ratio * expected.spread;
  }
  fields_ = {kFieldsCandidate, total / size, total / compress_time, total / decompress_time, fields_.spread / size};
}

bool SlabPlan::considers(const Analysis& analysis, const Candidate& candidate, bool frozen) const {
  if (candidate.transform == Transform::context && transform_ == Transform::context) return true;
  if (!codec_ && codecs::reads_environment(candidate.coder.codec)) return false;
  if (!candidate.relative.empty() && !analysis.is_on_grid()) return false;
  // A pinned codec is asked to do the compressing, which `context` does by itself.
  if (codec_ && candidate.transform == Transform::context) return false;
  if (codec_ && !transform_) return analysis.suits(candidate.transform) && stands_in_for(candidate.coder, *codec_);
  if (codec_) return candidate.transform == transform_ && candidate.coder.codec != CodecId::none;
  const Priorities wanted = goal_.relative && !transform_ ? bit_of(priority_) : kAnyPriority;
  if (frozen && (candidate.priorities & wanted) == 0) return false;
  if (transform_) return candidate.transform == transform_;
  return analysis.suits(candidate.transform) &&
         (!frozen || analysis.is_promising(candidate.transform, candidate.coder.codec));
}

std::vector<Estimate> SlabPlan::estimates_for(const Analysis& analysis, const Model& model, bool frozen) const {
  if (analysis.is_constant()) {
    return {{kConstantCandidate, std::max(1.0, static_cast<double>(analysis.size()) / 48), kCopySpeed, kCopySpeed}};
  }
  std::vector<Estimate> estimates;
  estimates.reserve(candidates().size());
  for (size_t c = 0; c < candidates().size(); ++c) {
    const Candidate& candidate = candidates()[c];
    if (c == kConstantCandidate || c == kFieldsCandidate || !considers(analysis, candidate, frozen)) continue;
    estimates.push_back(predict(model, c, analysis));
    if (codec_ && transform_) break;  // the others would give the same method
  }
  keep_in_order(estimates);
  // Only `bitpack` on values that are not numbers leaves none.
  if (estimates.empty())
    estimates.push_back(model.predict(kPlainestCandidate, analysis.features(Transform::none, CodecId::ans)));
  return estimates;
}

bool SlabPlan::is_left_to(config::Priority priority) const {
  return priority_ == priority && goal_.relative && !codec_ && !transform_;
}

std::vector<Trial> SlabPlan::trials_for(const Analysis* analysis, std::span<const Estimate> estimates,
                                        double best_ratio, size_t size) const {
  if (!is_left_to(config::Priority::fast) || analysis == nullptr || analysis->is_constant())
    return shortlist(estimates, goal_, best_ratio, size);
  const Estimate blosc = predict(Model::built_in(), index_of("shuffle+lz4"), *analysis);
  const double share = std::min(1 / blosc.ratio, analysis->share_in_bit_planes());
  return shortlist_within(estimates, goal_, share > kShareOfNoise ? 1 : share, size);
}

void SlabPlan::add_follow_ups(const Analysis& analysis, std::vector<codecs::Method>& methods) const {
  using Condition = codecs::Method::Condition;
  if (analysis.is_constant() || !is_left_to(priority_)) return;
  const auto add = [&](Transform transform, const codecs::Coder& coder, Condition condition) {
    const auto is_same = [&](const codecs::Method& other) {
      return other.transform == transform && other.coder.codec == coder.codec;
    };
    if (!analysis.suits(transform) || analysis.is_on_grid() || is_same(methods.front())) return;
    if (condition == Condition::none) std::erase_if(methods, is_same);
    codecs::Method method = analysis.method(transform, coder);
    std::tie(method.condition, method.handicap) = std::tie(condition, methods.front().handicap);
    if (priority_ == config::Priority::fast)
      method.worth_above = kBeyondTheModel / predict(Model::built_in(), index_of("shuffle+lz4"), analysis).ratio;
    methods.push_back(std::move(method));
  };
  const bool is_large = analysis.size() >= kLeastSizeToFollowUp;
  if (priority_ == config::Priority::fast) {
    // What Blosc makes of repeats, and bitshuffle of zeros that come and go, only a trial tells.
    if (is_large && analysis.has_repeated_sequences()) add(Transform::shuffle, {CodecId::lz4, 1}, Condition::none);
    if (is_large && analysis.has_shifting_zeros()) add(Transform::isobar, {CodecId::ans}, Condition::none);
    return;
  }
  // Mirrored and shifted copies match after some transforms and not after others.
  const bool archives = priority_ == config::Priority::archive;
  if (archives && analysis.has_repeats()) add(Transform::lorenzo, {CodecId::zstd, 1, true}, Condition::none);
  if (is_large || archives) add(Transform::shuffle, {CodecId::zstd, 1, true}, Condition::after_matches);
  if (archives) methods.push_back({.coder = {CodecId::zstd, 1, true, true}, .condition = Condition::strengthens});
}

std::vector<codecs::Method> SlabPlan::methods_for(const Analysis* analysis, std::span<const Trial> trials) const {
  std::vector<codecs::Method> methods;
  methods.reserve(trials.size());
  const bool hurries = is_left_to(config::Priority::fast) && size_ >= kLeastSizeToHurry;
  for (const Trial& trial : trials) {
    const Candidate& chosen = candidates()[trial.estimate.candidate];
    const bool pinned = codec_ && trial.estimate.candidate != kNoCompression;
    codecs::Coder coder = chosen.coder;
    if (chosen.transform == Transform::constant && element_size_ >= kWideValue) coder = {CodecId::zstd, 1};
    if (coder.codec == CodecId::ans && hurries) coder.level = codecs::kHurriedAns;
    if (pinned) coder = {*codec_, level_for(*codec_, priority_)};
    methods.push_back(analysis != nullptr ? analysis->method(chosen.transform, coder)
                                          : codecs::Method{chosen.transform});
    methods.back().worth_above = trial.worth_above;
    methods.back().handicap = trial.handicap;
    methods.back().expected = trial.expected();
  }
  return methods;
}

codecs::Recipe SlabPlan::recipe_for(std::span<const Trial> trials) const {
  return {methods_for(whole_ ? &*whole_ : nullptr, trials), by_part_};
}

std::vector<Estimate> SlabPlan::estimates(const Model& model, bool frozen) const {
  const codecs::DefaultFloatEnvironment environment;
  std::vector<Estimate> estimates;
  if (whole_) estimates = estimates_for(*whole_, model, frozen);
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

codecs::Recipe SlabPlan::recipe(size_t candidate) const { return recipe_for(std::array{Trial{{candidate}}}); }

codecs::Recipe SlabPlan::best_recipe() const {
  const codecs::DefaultFloatEnvironment environment;
  const std::vector<Estimate> all = estimates(Model::built_in(), true);
  const Analysis* const analysis = whole_ ? &*whole_ : nullptr;
  const std::vector<Trial> trials = trials_for(analysis, all, std::ranges::max(all, {}, &Estimate::ratio).ratio, size_);
  codecs::Recipe recipe = recipe_for(trials);
  if (analysis == nullptr) return recipe;
  add_follow_ups(*analysis, recipe.methods);
  if (is_left_to(config::Priority::fast) && size_ >= kLeastSizeToFollowUp && analysis->has_repeated_sequences())
    lead_with_blosc(*analysis, 1 / trials.front().estimate.ratio, recipe.methods);
  return recipe;
}

}  // namespace hcompress::engine
