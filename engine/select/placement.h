// Which part of a task goes to which tier, with which candidate: equations 1 to 4 of the HCompress paper.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "config/priority.h"
#include "engine/model/candidates.h"

namespace hcompress::engine {

inline constexpr size_t kPlacementUnit = 4096;
inline constexpr uint64_t kUnbounded = std::numeric_limits<uint64_t>::max();

// A tier, or the destination, as placement sees it.
struct Level {
  double bandwidth = 0;  // bytes a second
  double latency = 0;    // seconds for each piece
  uint64_t free = kUnbounded;
  uint64_t capacity = kUnbounded;
  double price = 0;  // seconds that a stored byte costs beyond its write; 0 gives the paper's own cost
};

struct Task {
  size_t size = 0;
  size_t unit = kPlacementUnit;  // every piece but the last is a multiple of this
  std::span<const Estimate> estimates;
  config::Weights weights;
};

struct Piece {
  size_t length = 0;  // raw bytes
  size_t level = 0;
  Estimate estimate;
};

struct Placement {
  std::vector<Piece> pieces;  // cover the task in order, at most one for each level; none if it cannot fit
  double cost = std::numeric_limits<double>::infinity();
};

// Equation 4 with the weights scaled to a sum of 1, plus the level's latency and price.
double piece_cost(size_t length, const Estimate& estimate, const Level& level, const config::Weights& weights);

// Charges each stored byte for its later trip to the destination, which is the last level, and for the room that it
// takes from later bytes.
void set_prices(std::span<Level> levels);

// The cheapest placement that overfills no level. A candidate expected to grow the data is used only if all are.
Placement place(const Task& task, std::span<const Level> levels);

}  // namespace hcompress::engine
