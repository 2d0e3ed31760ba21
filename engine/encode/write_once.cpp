#include "engine/encode/write_once.h"

#include "codecs/base/exact_math.h"
#include "codecs/base/scratch.h"
#include "engine/analysis/measures.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/options/rounding.h"
#include "engine/runtime/parallel.h"

namespace hcompress::engine {
namespace {

// Wavelets gain from depth along every axis, and at their ratios a sub-task's headers weigh.
constexpr size_t kLongestSpan = size_t{16} << 20;
// Where the grid takes more bits a value than this, its rounding noise is not what they are spent on.
constexpr double kMostBits = 7;

bool considers_wavelets(const codecs::Layout& layout, const Options& options) {
  const bool asked = options.transform.empty() ? options.priority == config::Priority::archive &&
                                                     options.goal().relative && options.codec.empty()
                                               : options.pinned_transform() == codecs::Transform::wavelet;
  return asked && grid_of(codecs::whole_of(layout.fields), layout, options.accuracy);
}

codecs::Recipe wavelet_recipe(ByteView span, const codecs::Layout& layout, const Accuracy& accuracy) {
  const codecs::DefaultFloatEnvironment environment;
  const codecs::Part whole = codecs::whole_of(layout.fields);
  codecs::Scratch memory;
  const codecs::Plane plane = codecs::gather(whole, span, layout.element_size(), memory.buffer());
  codecs::Method method{codecs::Transform::wavelet, {codecs::CodecId::ans}};
  method.axes = codecs::axes_of(whole, layout.shape, plane.count);
  codecs::Tolerance tolerance = tolerance_of(whole, layout, accuracy);
  // One that nobody declared would stretch the range, and its edges would ring.
  if (const std::optional<Fill> fill = find_fill(Sample(plane), grid_of(whole, layout, accuracy)))
    tolerance.fills.push_back(float_at(reinterpret_cast<const uint8_t*>(&fill->bits), plane.width));
  method.tolerance = std::move(tolerance);
  return {{std::move(method)}};
}

Buffer encode_span(const codecs::ChunkWriter& writer, codecs::Slab span, ByteView bytes, const codecs::Layout& layout,
                   const Options& options) {
  const std::vector<codecs::Slab> slabs = codecs::cut_slabs(span.length, layout);
  std::vector<Buffer> on_grid(options.transform.empty() ? slabs.size() : 0);
  parallel_for(on_grid.size(), [&](size_t s) {
    codecs::Scratch memory;
    const ByteView values =
        rounded(bytes.subspan(slabs[s].offset, slabs[s].length), layout, options.accuracy, memory.buffer());
    writer.encode(span.offset + slabs[s].offset, values, SlabPlan(values, layout, options).best_recipe(), on_grid[s]);
  });
  Buffer joined;
  for (const Buffer& subtask : on_grid) joined.append(subtask);
  const size_t count = span.length / codecs::whole_of(layout.fields).type.width;
  if (8 * static_cast<double>(joined.size()) > kMostBits * static_cast<double>(count)) return joined;

  Buffer wavelets;
  writer.encode(span.offset, bytes, wavelet_recipe(bytes, layout, options.accuracy), wavelets);
  return std::move(joined.empty() || wavelets.size() < joined.size() ? wavelets : joined);
}

}  // namespace

Buffer compress_once(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label) {
  if (chunk.size() < layout.element_size() || !considers_wavelets(layout, options))
    return compress(chunk, layout, options, label);
  const codecs::ChunkWriter writer(chunk, layout, label);
  const std::vector<codecs::Slab> spans = codecs::cut_slabs(chunk.size(), layout, kLongestSpan);
  std::vector<Buffer> encoded(spans.size());
  parallel_for(spans.size(), [&](size_t s) {
    encoded[s] = encode_span(writer, spans[s], chunk.subspan(spans[s].offset, spans[s].length), layout, options);
  });
  Buffer stored;
  stored.append(writer.preamble());
  for (const Buffer& subtasks : encoded) stored.append(subtasks);
  return stored.size() == chunk.size() ? compress(chunk, layout, without_codec(options), label) : std::move(stored);
}

}  // namespace hcompress::engine
