// One slab's way through the engine when it adapts to the tiers: analyze, predict, place, encode, feed back.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "codecs/chunk/chunk.h"
#include "engine/learn/online_model.h"
#include "engine/select/placement.h"

namespace hcompress::engine {

// Processor time.
struct EngineSeconds {
  double analysis = 0;  // prediction included
  double placement = 0;
  double encoding = 0;
  double feedback = 0;  // trials included

  EngineSeconds& operator+=(const EngineSeconds& other);
};

// All that decides a sub-task's bytes, beside the chunk and its options.
struct PieceCoding {
  codecs::Slab slab;
  codecs::Slab part;
  size_t candidate = 0;
  double bandwidth = 0;
};

struct EncodedPiece {
  ByteView stored;  // a sub-task; the first of a chunk comes after the preamble
  size_t raw_size = 0;
  size_t level = 0;
  std::string candidate{};
  double expected_ratio = 1;
  PieceCoding coding{};
  std::span<const Estimate> estimates{};  // for its slab
  bool may_split = true;                  // over two tiers
};

// The incompressible bytes of a piece that is not finished yet.
struct RawStreams {
  ByteView bytes;
  size_t offset = 0;    // in the piece
  size_t raw_size = 0;  // of the piece
  size_t level = 0;
  double encoding_seconds = 0;  // of the piece, as predicted
};

// While set, these replace the weights of everything that the process stages.
void override_weights(const std::optional<config::Weights>& weights);
Options with_overridden_weights(Options options);

// Prices the levels, of which the last is the destination. It gets a piece only if the tiers are full.
Placement place_in_tiers_first(const Task& task, std::span<Level> levels);

// The same bytes again, from the chunk's values and the same options.
Buffer encode_as_before(ByteView chunk, const codecs::Layout& layout, const Options& options,
                        std::span<const PieceCoding> pieces);

// The tiers as they stand, and what has been learned of the candidates. Any thread may call the functions.
struct Adaptation {
  OnlineModel& online_model;
  bool learns;  // otherwise it only supplies the model
  std::function<std::vector<Level>()> levels;
  std::function<void(size_t slab, const RawStreams&)> on_raw_streams{};

  static Adaptation to(const config::Learning& learning, std::function<std::vector<Level>()> levels) {
    return {OnlineModel::shared(learning), learning.enabled, std::move(levels)};
  }
};

struct SlabInput {
  size_t index;
  codecs::Slab slab;
  ByteView values;  // rounded
  const codecs::Layout& layout;
  const Options& options;
  const codecs::ChunkWriter& writer;
};

// Gets each slab's pieces in order. Their bytes last only for the call.
using PieceSink = std::function<void(size_t slab, const EncodedPiece&)>;

// The pieces are put together in `stored`.
EngineSeconds encode_adaptively(const SlabInput& input, const Adaptation& adaptation, Buffer& stored,
                                const PieceSink& sink);

}  // namespace hcompress::engine
