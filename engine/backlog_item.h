// What the parts of Backlog share: backlog.cpp commits, backlog_filling.cpp fills, backlog_closed.cpp outlives the
// file.
#pragma once

#include <algorithm>

#include "engine/backlog.h"
#include "engine/threads.h"

namespace hcompress::engine {

struct Backlog::Item {
  Reservation chunk;
  size_t size = 0;
  Head head{};
  bool is_waiting = true;
  bool is_withdrawn = false;
  bool is_recorded = false;
  bool is_in_doubt = false;  // recording it failed
  bool is_marked = false;
  bool is_inherited = false;

  ChunkKey key() const { return {chunk.dataset->token, chunk.origin}; }

  bool is_safe(size_t tiers) const {
    const Staged::Replicas replicas = chunk.bytes.replicas();
    const auto is_in_tiers = [tiers](const Replica& replica) { return replica.slowest_level() < tiers; };
    return std::ranges::all_of(*replicas, is_in_tiers) && replicas->size() >= chunk.bytes.state()->redundancy.needed;
  }
};

}  // namespace hcompress::engine
