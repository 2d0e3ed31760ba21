#include "engine/encode/compress.h"

#include "codecs/chunk/chunk.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/runtime/parallel.h"

namespace hcompress::engine {
namespace {

void decode(const codecs::ChunkReader& reader, MutableBytes out) {
  parallel_for(reader.subtasks().size(), [&](size_t i) {
    const codecs::SubTask& subtask = reader.subtasks()[i];
    reader.decode(subtask, out.subspan(subtask.slab.offset, subtask.slab.length));
  });
}

}  // namespace

Buffer compress(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label) {
  return ChunkEncoder(chunk, layout, options, label).to_buffer();
}

Buffer decompress(ByteView stored) {
  const codecs::ChunkReader reader(stored);
  Buffer chunk(reader.raw_size());
  decode(reader, chunk);
  return chunk;
}

void decompress(ByteView stored, MutableBytes out) {
  const codecs::ChunkReader reader(stored);
  reader.require_size(out.size());
  decode(reader, out);
}

}  // namespace hcompress::engine
