#include "engine/compress.h"

#include <atomic>

#include "codecs/chunk.h"
#include "engine/rounding.h"
#include "engine/selector.h"
#include "engine/worker_pool.h"

namespace hcompress::engine {
namespace {

void decode(const codecs::ChunkReader& reader, MutableBytes out) {
  parallel_for(reader.subtasks().size(), [&](size_t i) {
    const codecs::SubTask& subtask = reader.subtasks()[i];
    reader.decode(subtask, out.subspan(subtask.slab.offset, subtask.slab.length));
  });
}

// HDF5 keeps a chunk's filter mask when it is overwritten by one of the same size, and a program that has not loaded
// the filter stores chunks raw. So a stored chunk must never have the raw size, and this gives it a larger one.
Options without_codec(Options options) {
  options.codec = "none";
  options.transform.clear();
  return options;
}

}  // namespace

void compress(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label,
              const std::function<uint8_t*(size_t)>& room_for) {
  const codecs::ChunkWriter writer(chunk, layout, label);
  const std::vector<codecs::Slab> slabs = codecs::cut_slabs(chunk.size(), layout);
  const auto encode = [&](const codecs::Slab& slab, Buffer& out) {
    codecs::Scratch memory;
    const ByteView bytes = rounded(chunk.subspan(slab.offset, slab.length), layout, options.accuracy, memory.buffer());
    writer.encode(slab.offset, bytes, SlabPlan(bytes, layout, options).best_recipe(), out);
  };
  if (slabs.size() == 1) {
    codecs::Scratch stored;
    stored.buffer().append(writer.preamble());
    encode(slabs.front(), stored.buffer());
    if (stored.bytes().size() == chunk.size()) return compress(chunk, layout, without_codec(options), label, room_for);
    std::ranges::copy(stored.bytes(), room_for(stored.bytes().size()));
    return;
  }

  // The sub-tasks are packed as they finish, so only the pages that they fill are ever touched.
  Buffer packed(chunk.size() + slabs.size() * codecs::kSubTaskOverhead);
  std::atomic<size_t> used = 0;
  std::vector<ByteView> pieces(slabs.size());
  parallel_for(slabs.size(), [&](size_t i) {
    codecs::Scratch piece;
    encode(slabs[i], piece.buffer());
    uint8_t* const place = packed.data() + used.fetch_add(piece.bytes().size());
    pieces[i] = {place, std::ranges::copy(piece.bytes(), place).out};
  });
  const size_t size = writer.preamble().size() + used;
  if (size == chunk.size()) return compress(chunk, layout, without_codec(options), label, room_for);
  uint8_t* stored = std::ranges::copy(writer.preamble(), room_for(size)).out;
  for (const ByteView piece : pieces) stored = std::ranges::copy(piece, stored).out;
}

Buffer compress(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label) {
  Buffer stored;
  compress(chunk, layout, options, label, [&stored](size_t size) { return stored.extend(size); });
  return stored;
}

Buffer decompress(ByteView stored) {
  const codecs::ChunkReader reader(stored);
  Buffer chunk(reader.raw_size());
  decode(reader, chunk);
  return chunk;
}

void decompress(ByteView stored, MutableBytes out) {
  const codecs::ChunkReader reader(stored);
  if (reader.raw_size() != out.size()) {
    throw codecs::DamagedChunk("it holds " + std::to_string(reader.raw_size()) + " bytes where " +
                               std::to_string(out.size()) + " were expected");
  }
  decode(reader, out);
}

}  // namespace hcompress::engine
