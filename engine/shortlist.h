// Which candidates to encode with when there is one place for the result. Predictions can be wrong, so rivals stand by
// in case the favourite disappoints.
#pragma once

#include <span>
#include <vector>

#include "engine/estimate.h"
#include "engine/options.h"

namespace hcompress::engine {

// What the estimated result costs under the goal, in seconds for each raw byte, with sizes priced as they are.
double cost_of(const Estimate& estimate, const Goal& goal);

// The goal with a plain price for a byte, given the best ratio within reach.
Goal priced_for(Goal goal, double best_ratio);

// See codecs::Method for the two shares.
struct Trial {
  Estimate estimate;
  double worth_above = 0;
  double handicap = 0;
};

// The cheapest first.
std::vector<Trial> shortlist(std::span<const Estimate> estimates, const Goal& goal);

}  // namespace hcompress::engine
