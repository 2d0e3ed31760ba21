// Which candidates to encode with when there is one place for the result. Predictions can be wrong, so rivals stand by
// in case the favourite disappoints.
#pragma once

#include <span>
#include <vector>

#include "engine/model/candidates.h"
#include "engine/options/options.h"

namespace hcompress::engine {

// What the estimated result costs under the goal, in seconds for each raw byte, with sizes priced as they are.
double cost_of(const Estimate& estimate, const Goal& goal);

// See codecs::Method for the two shares.
struct Trial {
  Estimate estimate;
  double worth_above = 0;
  double handicap = 0;

  // Set where the estimate rests on the sample's residuals alone.
  std::optional<double> expected() const;
};

// The cheapest first. A relative goal is priced by the best ratio within reach and the size of the data.
std::vector<Trial> shortlist(std::span<const Estimate> estimates, Goal goal, double best_ratio = 1, size_t size = 0);

// For `fast`, which must not lose to the quick filters. The cheapest of those that should leave no more than
// `most_share` of the size, with the others standing by in case it does.
std::vector<Trial> shortlist_within(std::span<const Estimate> estimates, const Goal& goal, double most_share,
                                    size_t size);

}  // namespace hcompress::engine
