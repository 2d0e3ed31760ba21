#include "engine/encode/lazy_chunk.h"

#include "engine/runtime/parallel.h"

namespace hcompress::engine {

LazyChunk::LazyChunk(Buffer stored, size_t size)
    : stored_(std::move(stored)), reader_(stored_), states_(reader_.subtasks().size(), State::stored) {
  reader_.require_size(size);
}

bool LazyChunk::is_complete() const {
  return std::ranges::all_of(states_, [](State state) { return state == State::decoded; });
}

void LazyChunk::want(size_t offset, size_t length) {
  const std::vector<codecs::SubTask>& subtasks = reader_.subtasks();
  const auto ends_before = [offset](const codecs::SubTask& one) { return one.slab.offset + one.slab.length <= offset; };
  for (size_t s = std::ranges::partition_point(subtasks, ends_before) - subtasks.begin();
       s < subtasks.size() && subtasks[s].slab.offset < offset + length; ++s) {
    states_[s] = std::max(states_[s], State::wanted);
  }
}

void LazyChunk::decode_wanted(MutableBytes elements) {
  // A damaged one is wanted no longer, so that it fails only the reads that touch it.
  std::vector<size_t> wanted;
  for (size_t s = 0; s < states_.size(); ++s) {
    if (states_[s] != State::wanted) continue;
    wanted.push_back(s);
    states_[s] = State::stored;
  }
  parallel_for(wanted.size(), [&](size_t w) {
    const codecs::SubTask& subtask = reader_.subtasks()[wanted[w]];
    reader_.decode(subtask, elements.subspan(subtask.slab.offset, subtask.slab.length));
    states_[wanted[w]] = State::decoded;
  });
}

}  // namespace hcompress::engine
