#include "engine/stager.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <variant>

#include "codecs/payload.h"
#include "config/log.h"
#include "engine/compress.h"
#include "engine/hierarchy.h"
#include "engine/per_process.h"
#include "engine/stopwatch.h"
#include "engine/worker_pool.h"

namespace hcompress::engine {
namespace {

void append_line(const char* path, const std::string& line) {
  // Unbuffered, so that the line is one write and stays whole among other processes'.
  std::ofstream file;
  file.rdbuf()->pubsetbuf(nullptr, 0);
  file.open(path, std::ios::app);
  if (!(file << line + "\n")) config::log_warning("cannot append to ", path, ", which HCOMPRESS_REPORT names");
}

}  // namespace

struct Staged::Part {
  size_t size() const {
    return std::visit([](const auto& held) { return held.size(); }, bytes);
  }

  std::variant<tiers::Block, Buffer> bytes;
};

Staged::Staged() = default;
Staged::~Staged() = default;
Staged::Staged(Staged&& other) noexcept { *this = std::move(other); }

Staged& Staged::operator=(Staged&& other) noexcept {
  parts_ = std::exchange(other.parts_, {});
  size_ = std::exchange(other.size_, 0);
  return *this;
}

size_t Staged::overflow() const {
  size_t bytes = 0;
  for (const Part& part : parts_) bytes += std::holds_alternative<Buffer>(part.bytes) ? part.size() : 0;
  return bytes;
}

Buffer Staged::read() const {
  Buffer bytes(size_);
  read(bytes);
  return bytes;
}

void Staged::read(MutableBytes out) const {
  if (out.size() != size_) throw std::invalid_argument("the buffer is not the size of the staged bytes");
  for (const Part& part : parts_) {
    if (const auto* block = std::get_if<tiers::Block>(&part.bytes)) {
      block->read(out.first(part.size()));
    } else {
      std::ranges::copy(std::get<Buffer>(part.bytes), out.data());
    }
    out = out.subspan(part.size());
  }
}

std::string StagingReport::to_json(const std::string& file, int rank) const {
  nlohmann::ordered_json json{{"version", 1},
                              {"file", file},
                              {"rank", rank},
                              {"chunks", chunks},
                              {"raw_bytes", raw_bytes},
                              {"stored_bytes", stored_bytes},
                              {"analysis_seconds", seconds.analysis},
                              {"placement_seconds", seconds.placement},
                              {"encoding_seconds", seconds.encoding},
                              {"feedback_seconds", seconds.feedback}};
  for (const TierUse& tier : tiers) {
    json["tiers"].push_back({{"name", tier.name},
                             {"stored_bytes", tier.stored_bytes},
                             {"write_seconds", tier.write_seconds},
                             {"candidates", tier.raw_bytes_by_candidate}});
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Options options_for(const config::Config& config, std::string_view dataset_path) {
  return options_from(config.compression_for(dataset_path));
}

void validate(const config::Config& config) {
  options_from(config.compression).validate();
  for (const config::DatasetRule& rule : config.datasets.rules) options_from(rule.compression).validate();
  for (const config::FileRule& rule : config.files) options_from(rule.compression).validate();
  if (config.compression.replicas > 1)
    throw std::invalid_argument("replicas: this version keeps one copy of staged data, so set it to 1");
}

class Stager::State {
 public:
  // The part of a stager that a forked child makes anew.
  class Local {
   public:
    explicit Local(const State& state)
        : hierarchy(state.config, std::filesystem::path(state.file).parent_path(), state.rank, state.storage),
          learner(Learner::shared(state.config.learning)) {
      for (const config::Tier& tier : state.config.tiers) report_.tiers.emplace_back().name = tier.name;
      for (const char* name : {"destination", "spill"}) report_.tiers.emplace_back().name = name;
    }

    // A piece may be larger than predicted, or another writer quicker. What its own tier cannot take goes on down, and
    // in the end stays in memory.
    void store(EncodedPiece piece, Staged& staged) {
      for (size_t level = piece.level; level < hierarchy.tiers().size(); ++level) {
        if (level > piece.level && hierarchy.levels()[level].free == 0) continue;
        tiers::Tier& tier = *hierarchy.tiers()[level];
        if (std::optional<tiers::Block> block = write(tier, level, piece)) return staged.append({std::move(*block)});

        const uint64_t fitting = tier.status().free / kPlacementUnit * kPlacementUnit;
        if (fitting == 0 || fitting >= piece.stored.size()) continue;
        const EncodedPiece head{piece.stored.first(fitting), piece.raw_size * fitting / piece.stored.size(), level,
                                piece.candidate};
        if (std::optional<tiers::Block> block = write(tier, level, head)) {
          staged.append({std::move(*block)});
          piece.stored = piece.stored.subspan(fitting);
          piece.raw_size -= head.raw_size;
        }
      }
      Buffer overflow;
      overflow.append(piece.stored);
      count(hierarchy.tiers().size(), piece, 0);
      staged.append({std::move(overflow)});
    }

    // For bytes that are already encoded. Storing carries on down from the first tier that placement uses.
    void place_and_store(EncodedPiece piece, Staged& staged) {
      std::vector<Level> levels = hierarchy.levels();
      const Estimate as_it_is;
      const Placement placement =
          place_in_tiers_first({piece.stored.size(), kPlacementUnit, {&as_it_is, 1}, {0, 0, 1}}, levels);
      piece.level = std::ranges::min(placement.pieces, {}, &Piece::level).level;
      store(std::move(piece), staged);
    }

    std::optional<tiers::Block> write(tiers::Tier& tier, size_t row, const EncodedPiece& piece) {
      const auto start = std::chrono::steady_clock::now();
      std::optional<tiers::Block> block = tier.write(piece.stored);
      if (block) count(row, piece, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      return block;
    }

    void count_chunk(size_t raw_size, size_t stored_size, const EngineSeconds& seconds) {
      const std::scoped_lock lock(mutex_);
      ++report_.chunks;
      report_.raw_bytes += raw_size;
      report_.stored_bytes += stored_size;
      report_.seconds += seconds;
    }

    StagingReport report() {
      const std::scoped_lock lock(mutex_);
      return report_;
    }

    Hierarchy hierarchy;
    Learner& learner;

   private:
    void count(size_t row, const EncodedPiece& piece, double seconds) {
      const std::scoped_lock lock(mutex_);
      TierUse& use = report_.tiers[row];
      use.stored_bytes += piece.stored.size();
      use.write_seconds += seconds;
      if (!piece.candidate.empty()) use.raw_bytes_by_candidate[piece.candidate] += piece.raw_size;
    }

    std::mutex mutex_;
    StagingReport report_;
  };

  Local& local() { return per_process.get(*this); }

  const config::Config config;
  const std::string file;
  const int rank;
  tiers::Storage& storage;
  PerProcess<Local> per_process{};
};

Stager::Stager(const config::Config& config, const std::string& file, int rank, tiers::Storage& storage)
    : state_(new State{config, std::filesystem::absolute(file.empty() ? "." : file), rank, storage}) {
  validate(config);
}

Stager::~Stager() {
  try {
    const char* path = std::getenv("HCOMPRESS_REPORT");
    const bool to_file = path != nullptr && *path != '\0';
    if (state_->per_process.existing() == nullptr || !(to_file || config::log_enabled(config::LogLevel::info))) return;
    const StagingReport totals = report();
    if (std::ranges::none_of(totals.tiers, &TierUse::stored_bytes)) return;
    const std::string line = totals.to_json(state_->file, state_->rank);
    config::log_info("staged: ", line);
    if (to_file) append_line(path, line);
  } catch (const std::exception& error) {
    config::log_warning("no report for ", state_->file, ": ", error.what());
  }
}

Staged Stager::stage(ByteView chunk, const codecs::Layout& layout, const Options& options) {
  State::Local& local = state_->local();
  const TieredEncoder encoder(chunk, layout, options, local.learner, state_->config.learning.enabled);
  std::vector<Staged> slabs(encoder.slabs().size());
  std::vector<EngineSeconds> seconds(slabs.size());
  parallel_for(slabs.size(), [&](size_t i) {
    seconds[i] = encoder.encode(
        encoder.slabs()[i], [&] { return local.hierarchy.levels(); },
        [&](const EncodedPiece& piece) { local.store(piece, slabs[i]); });
  });

  Staged staged;
  EngineSeconds total;
  for (size_t i = 0; i < slabs.size(); ++i) {
    total += seconds[i];
    for (Staged::Part& part : slabs[i].parts_) staged.append(std::move(part));
  }
  local.count_chunk(chunk.size(), staged.size(), total);
  return staged;
}

void Staged::append(Part part) {
  size_ += part.size();
  parts_.push_back(std::move(part));
}

Staged Stager::stage_as_filter(ByteView chunk, const codecs::Layout& layout, const Options& options) {
  State::Local& local = state_->local();
  Stopwatch watch;
  const Buffer stored = compress(chunk, layout, with_overridden_weights(options));
  const EngineSeconds seconds{.encoding = watch.lap()};
  const codecs::ChunkReader reader(stored);
  Staged staged;
  for (const codecs::SubTask& subtask : reader.subtasks()) {
    const ByteView bytes(stored.data() + staged.size(), subtask.stored.data() + subtask.stored.size());
    std::string candidate(name_of(codecs::stored_transform(subtask.transform)));
    candidate.append("+").append(codecs::kCodecNames.at(subtask.codec));
    local.place_and_store({bytes, subtask.slab.length, 0, candidate}, staged);
  }
  local.count_chunk(chunk.size(), staged.size(), seconds);
  return staged;
}

Staged Stager::stage_bytes(ByteView bytes) {
  Staged staged;
  if (!bytes.empty()) state_->local().place_and_store({bytes, 0, 0, ""}, staged);
  return staged;
}

void Stager::spill(Staged& staged) {
  State::Local& local = state_->local();
  const std::shared_ptr<tiers::Tier> tier = local.hierarchy.spill_tier();
  for (Staged::Part& part : staged.parts_) {
    const Buffer* overflow = std::get_if<Buffer>(&part.bytes);
    if (overflow == nullptr) continue;
    std::optional<tiers::Block> block = local.write(*tier, local.hierarchy.tiers().size() + 1, {*overflow, 0, 0, ""});
    if (!block) {
      const std::string failure = tier->last_failure();
      throw std::runtime_error("the tiers are full, and there is no spilling beside " + state_->file + ": " +
                               (failure.empty() ? "no space is left" : failure) +
                               "; flush more often, or give the tiers more room");
    }
    part.bytes = std::move(*block);
  }
}

void Stager::record_drain(uint64_t bytes, double seconds) { state_->local().hierarchy.record_drain(bytes, seconds); }

StagingReport Stager::report() const { return state_->local().report(); }

}  // namespace hcompress::engine
