#include "engine/staging/chunk_format.h"

#include <cmath>

#include "codecs/chunk/chunk.h"
#include "engine/encode/compress.h"
#include "engine/options/rounding.h"
#include "engine/runtime/parallel.h"
#include "engine/runtime/stopwatch.h"

namespace hcompress::engine {

Buffer OwnFormat::encode(ByteView elements) const { return compress(elements, layout_, options_); }

void OwnFormat::decode(ByteView stored, FilterMask skipped, MutableBytes elements) const {
  if (has_subtasks(skipped)) return decompress(stored, elements);
  codecs::require_intact(stored.size() == elements.size(), "it is stored unfiltered, with a wrong size");
  std::ranges::copy(stored, elements.data());
}

Staged OwnFormat::stage(Stager& stager, ByteView elements, Redundancy redundancy) const {
  const bool adapts = adapts_ && stager.gains_by_adapting(options_, last_ratio_);
  const auto stage = adapts ? &Stager::stage : &Stager::stage_as_filter;
  Staged staged = std::invoke(stage, stager, elements, layout_, options_, redundancy);
  last_ratio_ = static_cast<double>(elements.size()) / static_cast<double>(staged.size());
  return staged;
}

Staged OwnFormat::stage_in_memory(Stager& stager, ByteView elements) const {
  Stopwatch watch;
  const Buffer stored = compress(elements, layout_, with_overridden_weights(options_));
  return stager.stage_encoded({stored, elements.size()}, watch.lap(), std::nullopt);
}

bool OwnFormat::reads_environment() const {
  const std::optional<codecs::CodecId> codec = options_.pinned_codec();
  return codec && codecs::reads_environment(*codec);
}

DeflateFormat::DeflateFormat(codecs::DeflatePipeline pipeline, codecs::Layout layout, Accuracy accuracy)
    : pipeline_(std::move(pipeline)), layout_(std::move(layout)), accuracy_(std::move(accuracy)) {
  // Deflate gains by bits that are zero, which takes a grid whose step is a power of two.
  if (accuracy_.abs_error) accuracy_.abs_error = std::ldexp(1.0, std::ilogb(*accuracy_.abs_error));
}

Buffer DeflateFormat::encode(ByteView elements) const {
  Buffer memory;
  return pipeline_.encode(rounded(elements, layout_, accuracy_, memory), parallel_for);
}

void DeflateFormat::decode(ByteView stored, FilterMask skipped, MutableBytes elements) const {
  pipeline_.decode(stored, skipped, elements);
}

Staged DeflateFormat::stage(Stager& stager, ByteView elements, Redundancy redundancy) const {
  return encode_into(stager, elements, redundancy);
}

Staged DeflateFormat::stage_in_memory(Stager& stager, ByteView elements) const {
  return encode_into(stager, elements, std::nullopt);
}

Staged DeflateFormat::encode_into(Stager& stager, ByteView elements, std::optional<Redundancy> redundancy) const {
  Stopwatch watch;
  const Buffer stored = encode(elements);
  return stager.stage_encoded({stored, elements.size(), 0, "gzip"}, watch.lap(), redundancy);
}

// No zlib stream starts as one of our chunks does.
bool is_intact(ByteView stored) {
  try {
    codecs::ChunkReader(stored).verify_all();
    return true;
  } catch (const std::runtime_error&) {
    return codecs::is_intact_deflate_chunk(stored);
  }
}

}  // namespace hcompress::engine
