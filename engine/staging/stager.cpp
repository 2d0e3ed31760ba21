#include "engine/staging/stager.h"

#include <algorithm>
#include <filesystem>

#include "config/log.h"
#include "engine/encode/compress.h"
#include "engine/runtime/parallel.h"
#include "engine/runtime/stopwatch.h"

namespace hcompress::engine {
namespace {

// Of the time to move a chunk as it is. Smaller gains are within the error of the predictions.
constexpr double kMostShareAfterRecoding = 0.85;

// A replica that is spread over the tiers would leave none for the others. This closes all but the first with room.
size_t keep_to_one_tier(std::vector<Level>& levels, size_t size) {
  const auto tiers = std::span(levels).first(levels.size() - 1);
  auto chosen = std::ranges::find_if(tiers, [size](const Level& level) { return level.free > size; });
  if (chosen == tiers.end()) chosen = std::ranges::max_element(tiers, {}, &Level::free);
  for (auto tier = tiers.begin(); tier != tiers.end(); ++tier) tier->free = tier == chosen ? tier->free : 0;
  return chosen - tiers.begin();
}

// One chunk, from its values to its replicas.
class ChunkJob {
 public:
  // Without `config`, it is coded as the filter would.
  ChunkJob(TierWriter& tier_writer, const ChunkEncoder& encoder, size_t raw_size, Redundancy redundancy,
           const config::Config* config)
      : tier_writer_(tier_writer),
        encoder_(encoder),
        raw_size_(raw_size),
        redundancy_(redundancy),
        config_(config),
        slabs_(encoder.slab_count()) {}

  // Gives none if the result has the size of the chunk: see without_codec.
  std::vector<Replica> run() {
    std::vector<Level> fixed;
    if (redundancy_.wanted > 1) only_level_ = keep_to_one_tier(fixed = tier_writer_.levels(), raw_size_);
    const auto sink = std::bind_front(&ChunkJob::store, this);
    EngineSeconds seconds;
    if (config_ != nullptr) {
      Adaptation adaptation =
          Adaptation::to(config_->learning, [&] { return fixed.empty() ? tier_writer_.levels() : fixed; });
      if (config_->interleave) {
        adaptation.on_raw_streams = [&](size_t slab, const RawStreams& streams) {
          slabs_[slab].early = tier_writer_.start_early(streams);
        };
      }
      seconds = encoder_.encode(&adaptation, sink);
    } else {
      Stopwatch watch;
      encoder_.encode(nullptr, sink);
      seconds.encoding = watch.lap();
    }
    std::vector<Replica> replicas(1);
    for (SlabResult& slab : slabs_) {
      std::ranges::move(slab.stored.parts, std::back_inserter(replicas[0].parts));
      std::ranges::copy(slab.codings, std::back_inserter(codings_));
    }
    if (replicas[0].size() == raw_size_) return {};
    tier_writer_.count_chunk(raw_size_, replicas[0].size(), seconds);
    if (replicates_now()) replicate(replicas);
    return replicas;
  }

  void skip_tiers_if_possible() { skips_tiers_ = redundancy_.wanted == 1; }
  const std::vector<PieceCoding>& codings() const { return codings_; }

  // ISOBAR's second placement: whether decoding the chunk and coding it anew takes less time than it saves at the
  // destination. The weights had their say when the program was waiting.
  bool pays_to_compress_harder(size_t stored_size) const {
    const std::vector<Estimate>& estimates = slabs_.front().estimates;
    const auto staged = std::ranges::find(estimates, codings_.front().candidate, &Estimate::candidate);
    if (staged == estimates.end() || raw_size_ < kLeastWaitedFor || !encoder_.options().codec.empty()) return false;
    const double bandwidth = codings_.front().bandwidth;
    const auto seconds = [](double speed) { return speed > 0 ? 1 / speed : 0; };
    // A prediction that was wrong for the one may be as wrong for the other.
    const double staged_ratio =
        std::max(staged->ratio, static_cast<double>(raw_size_) / static_cast<double>(stored_size));
    return std::ranges::any_of(estimates, [&](const Estimate& harder) {
      const double coding =
          seconds(staged->decompress_speed) + seconds(harder.compress_speed) + seconds(harder.decompress_speed);
      return coding + 1 / (harder.ratio * bandwidth) < kMostShareAfterRecoding / (staged_ratio * bandwidth);
    });
  }

 private:
  struct SlabResult {
    Replica stored;
    EarlyWrite early;
    Buffer bytes;
    std::vector<PieceCoding> codings;
    std::vector<Estimate> estimates;
  };

  bool replicates_now() const { return redundancy_.wanted > 1 && !redundancy_.is_deferred; }

  void store(size_t index, EncodedPiece piece) {
    SlabResult& slab = slabs_[index];
    piece.may_split = !only_level_;
    if (replicates_now()) slab.bytes.append(piece.stored);
    if (config_ == nullptr) {
      if (skips_tiers_ && tier_writer_.pass(piece, slab.stored)) return;
      piece.level = only_level_ ? *only_level_ : tier_writer_.place(piece.stored.size());
      return tier_writer_.store(std::move(piece), slab.stored);
    }
    tier_writer_.store(piece, std::move(slab.early), slab.stored);
    slab.codings.push_back(piece.coding);
    slab.estimates.assign(piece.estimates.begin(), piece.estimates.end());
  }

  void replicate(std::vector<Replica>& replicas) {
    Buffer exact = std::move(slabs_.front().bytes);
    for (const SlabResult& slab : std::span(slabs_).subspan(1)) exact.append(slab.bytes);
    if (config_ == nullptr) return tier_writer_.replicate(exact, redundancy_, replicas);
    const auto add_one = [&](size_t index) {
      const Level level = level_of_replica(index);
      const Buffer own =
          config_->recode_replicas && prefers_own_coding(level, exact.size()) ? encode_for(level) : Buffer();
      std::optional<Replica::Part> part = own.empty() ? std::nullopt : tier_writer_.store_replica(own, index);
      const bool is_exact = !part;
      if (is_exact) part = tier_writer_.store_replica(exact, index);
      if (part) replicas.push_back({{std::move(*part)}, is_exact});
      return part.has_value();
    };
    while (replicas.size() < redundancy_.wanted &&
           std::ranges::any_of(tier_writer_.levels_for_replica(replicas, redundancy_), add_one)) {
    }
  }

  // A replica takes room from later bytes, but never travels to the destination.
  Level level_of_replica(size_t index) const {
    std::vector<Level> levels = tier_writer_.levels();
    set_prices(levels);
    const double displacement = std::max(0.0, levels[index].price - 1 / levels.back().bandwidth);
    return {1 / (1 / levels[index].bandwidth + displacement), levels[index].latency};
  }

  // The first replica's coding competes with no time to compress.
  bool prefers_own_coding(const Level& level, size_t exact_size) const {
    std::vector<Estimate> estimates = slabs_.front().estimates;
    const auto copy = std::ranges::find(estimates, codings_.front().candidate, &Estimate::candidate);
    if (copy == estimates.end() || raw_size_ == 0) return false;
    copy->compress_speed = 0;
    copy->ratio = std::max(1.0, static_cast<double>(raw_size_) / static_cast<double>(exact_size));
    const Goal goal{options_of_replica().goal().weights, level.bandwidth};
    const auto cost = [&](const Estimate& estimate) { return cost_of(estimate, goal); };
    return cost(std::ranges::min(estimates, {}, cost)) < kMostShareAfterRecoding * cost(*copy);
  }

  // Whatever the user's weights, such a replica is hardly ever read: what counts is the time that the program waits.
  Options options_of_replica() const {
    Options options = encoder_.options();
    options.weights = config::Weights{1, 0, 1};
    return options;
  }

  Buffer encode_for(const Level& level) const {
    const Adaptation adaptation = Adaptation::to(config_->learning, [&] { return std::vector{level}; });
    const Options options = options_of_replica();
    return encoder_.with(options).to_buffer(&adaptation);
  }

  TierWriter& tier_writer_;
  const ChunkEncoder& encoder_;
  size_t raw_size_;
  Redundancy redundancy_;
  const config::Config* config_;
  bool skips_tiers_ = false;
  std::optional<size_t> only_level_;
  std::vector<SlabResult> slabs_;
  std::vector<PieceCoding> codings_;
};

}  // namespace

Options options_for(const config::Config& config, std::string_view dataset_path) {
  return options_from(config.compression_for(dataset_path));
}

void validate(const config::Config& config) {
  options_from(config.compression).validate();
  for (const config::DatasetRule& rule : config.datasets.rules) options_from(rule.compression).validate();
  for (const config::FileRule& rule : config.files) options_from(rule.compression).validate();
}

Stager::Stager(const config::Config& config, const std::string& file, int rank, tiers::Storage& storage)
    : config_(config), file_(std::filesystem::absolute(file.empty() ? "." : file)), rank_(rank), storage_(storage) {
  validate(config);
}

void Stager::publish_report(const FileOutcome& outcome) noexcept {
  try {
    if (tier_writer_.existing() == nullptr && !outcome.is_notable()) return;
    StagingReport totals = report();
    totals.outcome = outcome;
    totals.publish(file_, rank_);
  } catch (const std::exception& error) {
    config::log_warning("no report for ", file_, ": ", error.what());
  }
}

Staged Stager::stage(ByteView chunk, const codecs::Layout& layout, const Options& options, Redundancy redundancy) {
  const Options weighted = with_overridden_weights(options);
  const ChunkEncoder encoder(chunk, layout, weighted);
  ChunkJob job(tier_writer(), encoder, chunk.size(), redundancy, &config_);
  std::vector<Replica> replicas = job.run();
  if (replicas.empty()) return stage_as_filter(chunk, layout, options, redundancy);
  Staged::Recode recode;
  if (!std::ranges::all_of(replicas, &Replica::is_exact)) {
    recode = [layout, weighted, codings = job.codings()](ByteView other) {
      return encode_as_before(decompress(other), layout, weighted, codings);
    };
  }
  Staged staged(std::move(replicas), redundancy, std::move(recode));
  if (job.pays_to_compress_harder(staged.size())) {
    // Written once and read once, at the destination's speed.
    Options later = options;
    later.priority = config::Priority::balanced;
    later.weights = config::Weights{1, 1, 2};
    later.bandwidth = job.codings().front().bandwidth;
    staged.state()->harder = std::make_shared<Staged::Harder>(
        [layout, later](ByteView stored) { return compress(decompress(stored), layout, later); });
  }
  return staged;
}

bool Stager::gains_by_adapting(const Options& options, double ratio) {
  const Options asked = with_overridden_weights(options);
  const Goal goal = asked.goal();
  if (asked.priority == config::Priority::fast || !goal.relative || !asked.codec.empty()) return true;
  // The filter prices a stored byte as if its bandwidth were that many times lower.
  const double as_if = goal.bandwidth / std::max(ratio, 1.0);
  return ratio > 0 && tier_writer().monitor().destination_bandwidth() <= as_if;
}

void Stager::compress_harder(const Staged& staged, bool may_overflow) {
  const std::shared_ptr<const Staged::Harder> harder = staged.harder();
  if (!harder) return;
  const size_t before = staged.size();
  const Buffer stored = (*harder)(staged.read_any());
  if (stored.size() >= before) return staged.forget_harder();
  std::vector<Replica> replicas;
  tier_writer().replicate(stored, staged.state()->redundancy, replicas);
  if (replicas.size() < staged.replicas()->size() && !may_overflow) return staged.forget_harder();
  if (replicas.empty()) replicas.push_back({{tier_writer().in_memory(stored)}});
  if (!staged.shrink_to(std::move(replicas))) return;
  tier_writer().count_saving(before - stored.size());
  config::log_debug("compressed harder: ", before, " bytes to ", stored.size());
}

Staged Stager::stage_as_filter(ByteView chunk, const codecs::Layout& layout, const Options& options,
                               Redundancy redundancy) {
  const Options weighted = with_overridden_weights(options);
  const ChunkEncoder encoder(chunk, layout, weighted);
  ChunkJob job(tier_writer(), encoder, chunk.size(), redundancy, nullptr);
  if (skips_tiers_) job.skip_tiers_if_possible();
  std::vector<Replica> replicas = job.run();
  if (replicas.empty()) return stage_as_filter(chunk, layout, without_codec(options), redundancy);
  return {std::move(replicas), redundancy};
}

Staged Stager::stage_encoded(EncodedPiece chunk, double seconds, std::optional<Redundancy> redundancy) {
  TierWriter& writer = tier_writer();
  writer.count_chunk(chunk.raw_size, chunk.stored.size(), {.encoding = seconds});
  chunk.may_split = !redundancy || redundancy->wanted == 1;
  std::vector<Replica> replicas(1);
  if (redundancy && chunk.may_split && skips_tiers_ && writer.pass(chunk, replicas[0]))
    return {std::move(replicas), *redundancy};
  if (!redundancy) {
    chunk.level = config_.tiers.size();
  } else if (std::vector<Level> levels; !chunk.may_split) {
    chunk.level = keep_to_one_tier(levels = writer.levels(), chunk.stored.size());
  } else {
    chunk.level = writer.place(chunk.stored.size());
  }
  writer.store(chunk, replicas[0]);
  if (redundancy && !redundancy->is_deferred) writer.replicate(chunk.stored, *redundancy, replicas);
  return {std::move(replicas), redundancy.value_or(Redundancy())};
}

Staged Stager::stage_bytes(ByteView bytes) {
  std::vector<Replica> replicas(1);
  if (!bytes.empty()) tier_writer().store({bytes, 0, tier_writer().place(bytes.size())}, replicas[0]);
  return {std::move(replicas), {}};
}

void Stager::spill(const Staged& staged) {
  while (staged.is_in_memory()) {
    const Staged::Replicas before = staged.replicas();
    std::vector<Replica> after = *before;
    for (Replica& replica : after) {
      for (Replica::Part& part : replica.parts) part = part.overflow ? tier_writer().spill(*part.overflow) : part;
    }
    if (staged.replace(before, std::move(after))) return;
  }
}

}  // namespace hcompress::engine
