// One slab's way through the engine: analyze, predict, place, encode, feed back.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "codecs/chunk.h"
#include "engine/learner.h"
#include "engine/placement.h"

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
  std::string candidate;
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
};

// While set, these replace the weights of everything that the process stages.
void override_weights(const std::optional<config::Weights>& weights);
Options with_overridden_weights(Options options);

// Prices the levels, of which the last is the destination. It gets a piece only if the tiers are full.
Placement place_in_tiers_first(const Task& task, std::span<Level> levels);

// The same bytes again, from the chunk's values and TieredEncoder::options().
Buffer encode_as_before(ByteView chunk, const codecs::Layout& layout, const Options& options,
                        std::span<const PieceCoding> pieces);

class TieredEncoder {
 public:
  using Sink = std::function<void(const EncodedPiece&)>;
  using EarlySink = std::function<void(const RawStreams&)>;

  // The arguments must outlive this. Without `learns`, the learner only supplies the model.
  TieredEncoder(ByteView chunk, const codecs::Layout& layout, const Options& options, Learner& learner, bool learns,
                ByteView label = {});

  const Options& options() const { return options_; }
  const std::vector<codecs::Slab>& slabs() const { return slabs_; }
  // Hands the slab's pieces to `sink` in order. `levels` is timed as part of placement. Any thread may call it.
  EngineSeconds encode(codecs::Slab slab, const std::function<std::vector<Level>()>& levels, const Sink& sink,
                       const EarlySink& early = {}) const;

 private:
  class Job;

  Buffer rounded_;
  ByteView chunk_;
  const codecs::Layout& layout_;
  Options options_;
  Learner& learner_;
  bool learns_;
  codecs::ChunkWriter writer_;
  std::vector<codecs::Slab> slabs_;
};

}  // namespace hcompress::engine
