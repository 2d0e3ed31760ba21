#include "engine/encode/chunk_encoder.h"

#include <atomic>
#include <mutex>

#include "codecs/base/per_thread.h"
#include "codecs/base/scratch.h"
#include "codecs/chunk/payload.h"
#include "engine/options/rounding.h"
#include "engine/runtime/parallel.h"

namespace hcompress::engine {
namespace {

// Not in the thread's workspace, which it gives away while a sink waits for a tier.
struct Outbox {
  std::vector<Buffer> buffers;
};

std::string candidate_of(const codecs::SubTask& subtask) {
  return std::string(name_of(codecs::stored_transform(subtask.transform)))
      .append("+")
      .append(codecs::kCodecNames.at(subtask.codec));
}

}  // namespace

Options without_codec(Options options) {
  options.codec = "none";
  options.transform.clear();
  return options;
}

ChunkEncoder::ChunkEncoder(ByteView chunk, const codecs::Layout& layout, const Options& options, ByteView label)
    : chunk_(chunk),
      layout_(layout),
      options_(options),
      label_(label),
      writer_(chunk, layout, label),
      slabs_(codecs::cut_slabs(chunk.size(), layout)) {}

EngineSeconds ChunkEncoder::encode(const Adaptation* adaptation, const PieceSink& sink) const {
  std::mutex mutex;
  EngineSeconds total;
  parallel_for(slabs_.size(), [&](size_t index) {
    const codecs::Slab slab = slabs_[index];
    codecs::Scratch stored(0, per_thread<Outbox>().buffers);
    codecs::Scratch rounding(0, per_thread<Outbox>().buffers);
    const ByteView values =
        rounded(chunk_.subspan(slab.offset, slab.length), layout_, options_.accuracy, rounding.buffer());
    if (adaptation == nullptr) {
      if (index == 0) stored.buffer().append(writer_.preamble());
      const codecs::SubTask subtask =
          writer_.encode(slab.offset, values, SlabPlan(values, layout_, options_).best_recipe(), stored.buffer());
      return sink(index, {stored.bytes(), slab.length, 0, candidate_of(subtask)});
    }
    const EngineSeconds seconds =
        encode_adaptively({index, slab, values, layout_, options_, writer_}, *adaptation, stored.buffer(), sink);
    const std::scoped_lock lock(mutex);
    total += seconds;
  });
  return total;
}

void ChunkEncoder::write_to(const RoomFor& room_for, const Adaptation* adaptation) const {
  // Several pieces are packed as they finish, so only the pages that they fill are ever touched.
  const bool is_single = slabs_.size() == 1;
  Buffer packed(is_single ? 0 : writer_.preamble().size() + chunk_.size() + slabs_.size() * codecs::kSubTaskOverhead);
  std::vector<ByteView> pieces(is_single ? 0 : slabs_.size());
  std::atomic<size_t> size = 0;
  encode(adaptation, [&](size_t slab, const EncodedPiece& piece) {
    const size_t offset = size.fetch_add(piece.stored.size());
    if (!is_single) {
      pieces[slab] = {packed.data() + offset, std::ranges::copy(piece.stored, packed.data() + offset).out};
    } else if (size != chunk_.size()) {
      std::ranges::copy(piece.stored, room_for(size));
    }
  });
  if (size == chunk_.size()) return ChunkEncoder(chunk_, layout_, without_codec(options_), label_).write_to(room_for);
  if (is_single) return;
  for (uint8_t* stored = room_for(size); const ByteView piece : pieces) stored = std::ranges::copy(piece, stored).out;
}

Buffer ChunkEncoder::to_buffer(const Adaptation* adaptation) const {
  Buffer stored;
  write_to([&stored](size_t size) { return stored.extend(size); }, adaptation);
  return stored;
}

}  // namespace hcompress::engine
