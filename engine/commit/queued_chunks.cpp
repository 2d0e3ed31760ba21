#include "engine/commit/queued_chunks.h"

#include <stdexcept>

namespace hcompress::engine {
namespace {

using enum ChunkState;

bool may_move(ChunkState from, ChunkState to) {
  const bool is_withdrawn = to == superseded || to == gone;
  switch (from) {
    case waiting:
      return to == filling || to == failed || is_withdrawn;
    case filling:
      return to == filled || to == failed;
    case filled:
      return to == syncing || to == failed || is_withdrawn;
    case syncing:
      return to == gone || to == held || to == failed;
    case failed:
    case standby:
      return to == waiting || is_withdrawn;
    case held:
    case superseded:
      return to == gone;
    case gone:
      break;
  }
  return false;
}

}  // namespace

void QueuedChunks::add(std::shared_ptr<QueuedChunk> chunk) {
  by_key_.emplace(chunk->key(), chunk);
  total_bytes_ += chunk->size;
  chunk->state_ = chunk->copy_of ? standby : chunk->is_written ? filled : waiting;
  Group& group = of(chunk->state_);
  group.bytes += chunk->size;
  group.by_id.emplace_hint(group.by_id.end(), chunk->id, std::move(chunk));
}

void QueuedChunks::move(const std::shared_ptr<QueuedChunk>& chunk, ChunkState to) {
  const ChunkState from = chunk->state_;
  if (!may_move(from, to)) throw std::logic_error("a staged chunk cannot change its state that way");
  if (from < superseded && to >= superseded) {
    by_key_.erase(chunk->key());
    total_bytes_ -= chunk->size;
  }
  chunk->state_ = to;
  of(from).bytes -= chunk->size;
  auto entry = of(from).by_id.extract(chunk->id);
  if (to == gone) return;
  of(to).bytes += chunk->size;
  of(to).by_id.insert(of(to).by_id.end(), std::move(entry));
}

ChunkList QueuedChunks::move_all(ChunkState from, ChunkState to) {
  ChunkList chunks = in(from);
  for (const auto& chunk : chunks) move(chunk, to);
  return chunks;
}

std::shared_ptr<QueuedChunk> QueuedChunks::find(const ChunkKey& key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second;
}

bool QueuedChunks::has_chunks_of(const tiers::DatasetToken& dataset) const {
  const auto first = by_key_.lower_bound({dataset, {}});
  return first != by_key_.end() && first->first.first == dataset;
}

std::shared_ptr<QueuedChunk> QueuedChunks::first_in(ChunkState state) const {
  return of(state).by_id.empty() ? nullptr : of(state).by_id.begin()->second;
}

ChunkList QueuedChunks::in(ChunkState state, uint64_t after_id) const {
  ChunkList chunks;
  const auto& by_id = of(state).by_id;
  for (auto next = by_id.upper_bound(after_id); next != by_id.end(); ++next) chunks.push_back(next->second);
  return chunks;
}

std::vector<const Reservation*> reservations_of(const ChunkList& chunks) {
  std::vector<const Reservation*> reservations;
  reservations.reserve(chunks.size());
  for (const auto& chunk : chunks) reservations.push_back(chunk.get());
  return reservations;
}

}  // namespace hcompress::engine
