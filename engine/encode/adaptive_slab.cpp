#include "engine/encode/adaptive_slab.h"

#include <cmath>
#include <numeric>

#include "codecs/base/scratch.h"
#include "config/fork.h"
#include "config/log.h"
#include "engine/model/candidates.h"
#include "engine/runtime/stopwatch.h"
#include "engine/select/slab_plan.h"

namespace hcompress::engine {
namespace {

constexpr size_t kTrialSize = 32 << 10;

// Under fork_safe_mutex().
std::optional<config::Weights> overridden_weights;

// A plan chooses for each field of a compound type by itself, and needs the price of a byte for that.
Options at_bandwidth(Options options, double bandwidth) {
  options.bandwidth = bandwidth;
  return options;
}

// The two speeds alone: so small a sample says little about the ratio.
std::optional<Outcome> time_candidate(ByteView sample, const codecs::Layout& layout, size_t candidate) {
  const SlabPlan plan(sample, layout, {});
  const std::optional<Features> features = plan.features(candidate);
  if (!features) return std::nullopt;
  const codecs::ChunkWriter writer(sample, layout);
  const codecs::Recipe recipe = plan.recipe(candidate);
  codecs::Scratch decoded(sample.size());
  Estimate best{candidate, 0};
  // The first run may pay for setting the codec up.
  for (int run = 0; run < 2; ++run) {
    codecs::Scratch stored;
    stored.buffer().append(writer.preamble());
    Stopwatch watch;
    writer.encode({0, sample.size()}, recipe, stored.buffer());
    best.compress_speed = std::max(best.compress_speed, sample.size() / watch.lap());
    const codecs::ChunkReader reader(stored.bytes());
    reader.decode(reader.subtasks().front(), decoded.bytes());
    best.decompress_speed = std::max(best.decompress_speed, sample.size() / watch.lap());
  }
  config::log_debug("trial of ", candidates()[candidate].name, ": compresses ", best.compress_speed / 1e6,
                    " MB/s, decompresses ", best.decompress_speed / 1e6, " MB/s");
  return Outcome{*features, best};
}

// The candidate that would save most over the slabs to come if its ratio were two spreads better than expected, where
// a tenth of that saving pays for encoding this slab with it.
std::optional<Estimate> worth_finding_out(const Forecast& forecast, const Estimate& favourite, const Goal& goal) {
  if (forecast.horizon == 1 || goal.weights.ratio == 0) return std::nullopt;
  std::optional<Estimate> best;
  double most = 0;
  for (const Estimate& estimate : forecast.estimates) {
    if (estimate.candidate == favourite.candidate) continue;
    // Under MPI all the ranks wait for it, and the slowest codecs take many MiB too.
    if (estimate.compress_speed < std::min(favourite.compress_speed / 8, 8 * goal.bandwidth)) continue;
    Estimate hoped = estimate;
    hoped.ratio *= std::exp2(2 * estimate.spread);
    const double saving = forecast.horizon * (cost_of(favourite, goal) - cost_of(hoped, goal));
    const double worth = saving / 10 - goal.weights.compress / estimate.compress_speed;
    if (worth <= most) continue;
    best = estimate;
    most = worth;
  }
  return best;
}

}  // namespace

EngineSeconds& EngineSeconds::operator+=(const EngineSeconds& other) {
  analysis += other.analysis;
  placement += other.placement;
  encoding += other.encoding;
  feedback += other.feedback;
  return *this;
}

void override_weights(const std::optional<config::Weights>& weights) {
  Options options;
  options.weights = weights;
  options.validate();
  const std::scoped_lock lock(config::fork_safe_mutex());
  overridden_weights = weights;
}

Options with_overridden_weights(Options options) {
  const std::scoped_lock lock(config::fork_safe_mutex());
  if (overridden_weights) options.weights = overridden_weights;
  return options;
}

Placement place_in_tiers_first(const Task& task, std::span<Level> levels) {
  set_prices(levels);
  Placement best = place(task, levels);
  const auto overflow = std::ranges::find(best.pieces, levels.size() - 1, &Piece::level);
  if (overflow == best.pieces.end()) return best;
  // Overflow makes the connector drain, which a busy tier is no reason for. Nor is it worth a far slower codec to
  // avoid.
  const Placement in_tiers =
      place({task.size, task.unit, {&overflow->estimate, 1}, task.weights}, levels.first(levels.size() - 1));
  return in_tiers.pieces.empty() ? best : in_tiers;
}

Buffer encode_as_before(ByteView chunk, const codecs::Layout& layout, const Options& options,
                        std::span<const PieceCoding> pieces) {
  const codecs::ChunkWriter writer(chunk, layout);
  Buffer stored;
  stored.append(writer.preamble());
  for (const PieceCoding& piece : pieces) {
    const SlabPlan plan(chunk.subspan(piece.slab.offset, piece.slab.length), layout,
                        at_bandwidth(options, piece.bandwidth));
    writer.encode(piece.part, plan.recipe(piece.candidate), stored);
  }
  return stored;
}

namespace {

class SlabJob {
 public:
  SlabJob(const SlabInput& input, const Adaptation& adaptation, double bandwidth)
      : input_(input),
        adaptation_(adaptation),
        slab_(input.slab),
        bandwidth_(bandwidth),
        plan_(input.values, input.layout, at_bandwidth(input.options, bandwidth)),
        forecast_(adaptation.learns ? adaptation.online_model.forecast(plan_)
                                    : Forecast{plan_.estimates(*adaptation.online_model.model())}) {
    seconds_.analysis = watch_.lap();
  }

  EngineSeconds run(std::vector<Level> levels, Buffer& stored, const PieceSink& sink) {
    const Options& options = input_.options;
    const size_t unit = std::lcm(kPlacementUnit, input_.layout.element_size());
    Goal goal{options.goal().weights};
    const Placement placement = place_in_tiers_first({slab_.length, unit, forecast_.estimates, goal.weights}, levels);

    std::vector<EncodedPiece> pieces;
    std::vector<size_t> ends;
    size_t offset = slab_.offset;
    for (const Piece& piece : placement.pieces) {
      goal.bandwidth = 1 / (1 / levels[piece.level].bandwidth + levels[piece.level].price);
      const bool is_whole = piece.length == slab_.length;
      const std::vector<Trial> trials =
          is_whole ? with_rivals(piece.estimate, goal) : std::vector<Trial>{{piece.estimate}};
      seconds_.placement += watch_.lap();

      // With rivals, it is not known whose streams will stay.
      if (adaptation_.on_raw_streams && is_whole && trials.size() == 1) {
        // The model does not know a pinned codec's speed.
        const double seconds =
            options.codec.empty() ? static_cast<double>(piece.length) / piece.estimate.compress_speed : INFINITY;
        on_raw_streams_ = [&, seconds](ByteView raw) {
          adaptation_.on_raw_streams(
              input_.index, {raw, static_cast<size_t>(raw.data() - stored.data()), piece.length, piece.level, seconds});
        };
      }
      const codecs::Slab part{std::exchange(offset, offset + piece.length), piece.length};
      const Estimate best = encode_best(part, trials, stored);
      ends.push_back(stored.size());
      pieces.push_back({{},
                        piece.length,
                        piece.level,
                        name_of(best.candidate),
                        best.ratio,
                        {slab_, part, best.candidate, bandwidth_},
                        forecast_.estimates});
    }
    if (adaptation_.learns && options.codec.empty()) explore(goal, seconds_.analysis + seconds_.encoding);

    // Last, since a worker that waits for a tier gives its workspace away.
    for (size_t i = 0, start = 0; i < pieces.size(); start = ends[i++]) {
      pieces[i].stored = ByteView(stored).subspan(start, ends[i] - start);
      sink(input_.index, pieces[i]);
    }
    return seconds_;
  }

 private:
  std::vector<Trial> with_rivals(const Estimate& placed, const Goal& goal) const {
    const auto cost = [&](const Estimate& estimate) { return cost_of(estimate, goal); };
    // Then it was the room left that forced the choice.
    if (std::ranges::min(forecast_.estimates, {}, cost).candidate != placed.candidate) return {{placed}};
    std::vector<Trial> trials = shortlist(forecast_.estimates, goal, 1, slab_.length);
    if (const std::optional<Estimate> hope = worth_finding_out(forecast_, trials.front().estimate, goal)) {
      std::erase_if(trials, [&](const Trial& trial) { return trial.estimate.candidate == hope->candidate; });
      trials.push_back(
          {*hope, 0, goal.weights.decompress / hope->decompress_speed * goal.bandwidth / goal.weights.ratio});
    }
    return trials;
  }

  // Returns the estimate of the candidate that it kept.
  Estimate encode_best(codecs::Slab part, const std::vector<Trial>& trials, Buffer& stored) {
    if (part.offset == 0) stored.append(input_.writer.preamble());
    const size_t start = stored.size();
    Estimate best = trials.front().estimate;
    double best_score = 1 / encode(part, best.candidate, stored) + trials.front().handicap;
    const double error = codecs::shared_error(best_score - trials.front().handicap, trials.front().expected());
    for (const Trial& rival : std::span(trials).subspan(1)) {
      if (best_score <= rival.worth_above * (rival.expected() ? error : 1)) continue;
      codecs::Scratch other;
      const double score = 1 / encode(part, rival.estimate.candidate, other.buffer()) + rival.handicap;
      if (score >= best_score) continue;
      best = rival.estimate;
      best_score = score;
      stored.resize(start);
      stored.append(other.bytes());
    }
    return best;
  }

  // Returns the ratio.
  double encode(codecs::Slab part, size_t candidate, Buffer& out) {
    const size_t start = out.size();
    codecs::Recipe recipe = plan_.recipe(candidate);
    recipe.on_raw_streams = on_raw_streams_;
    input_.writer.encode(part.offset, input_.values.subspan(part.offset - slab_.offset, part.length), recipe, out);
    const double seconds = watch_.lap();
    seconds_.encoding += seconds;
    const double ratio = static_cast<double>(part.length) / static_cast<double>(out.size() - start);

    // The features describe the whole slab.
    if (!adaptation_.learns || part.length != slab_.length) return ratio;
    if (const std::optional<Features> features = plan_.features(candidate)) {
      adaptation_.online_model.record(
          {*features, {candidate, std::max(1.0, ratio), part.length / seconds}, forecast_.cluster});
    }
    seconds_.feedback += watch_.lap();
    return ratio;
  }

  void explore(const Goal& goal, double slab_seconds) {
    if (const std::optional<size_t> candidate =
            adaptation_.online_model.next_trial(forecast_.estimates, goal, slab_seconds)) {
      const size_t element = input_.layout.element_size();
      const size_t length = std::min(slab_.length, std::max<size_t>(1, kTrialSize / element) * element);
      const ByteView sample = input_.values.subspan((slab_.length - length) / 2 / element * element, length);
      const std::optional<Outcome> outcome = time_candidate(sample, input_.layout, *candidate);
      const double seconds = watch_.lap();
      adaptation_.online_model.finish_trial(outcome, seconds);
      seconds_.feedback += seconds;
    }
  }

  // With a pinned codec, a candidate stands for its transform alone.
  std::string name_of(size_t candidate) const {
    const std::string_view name = candidates()[candidate].name;
    const std::string& pinned = input_.options.codec;
    if (pinned.empty() || candidate == kNoCompression || candidate == kConstantCandidate) return std::string(name);
    return std::string(name.substr(0, name.find('+') + 1)) + pinned;
  }

  Stopwatch watch_;
  const SlabInput& input_;
  const Adaptation& adaptation_;
  codecs::Slab slab_;
  double bandwidth_;
  SlabPlan plan_;
  Forecast forecast_;
  EngineSeconds seconds_;
  std::function<void(ByteView)> on_raw_streams_;
};

}  // namespace

EngineSeconds encode_adaptively(const SlabInput& input, const Adaptation& adaptation, Buffer& stored,
                                const PieceSink& sink) {
  Stopwatch watch;
  std::vector<Level> levels = adaptation.levels();
  if (input.options.bandwidth) levels.back().bandwidth = *input.options.bandwidth;
  const EngineSeconds monitoring{.placement = watch.lap()};
  SlabJob job(input, adaptation, levels.back().bandwidth);
  return job.run(std::move(levels), stored, sink) += monitoring;
}

}  // namespace hcompress::engine
