#include "engine/select/placement.h"

#include <cmath>
#include <map>

namespace hcompress::engine {
namespace {

// Below 1, so that a tier that has room stays cheaper than the one under it.
constexpr double kMaxScarcity = 0.9;

double processor_cost(const Estimate& estimate, const config::Weights& weights) {
  // A speed of 0 stands for no work at all.
  const auto weighted_time = [](double weight, double speed) { return speed > 0 ? weight / speed : 0; };
  return weighted_time(weights.compress, estimate.compress_speed) +
         weighted_time(weights.decompress, estimate.decompress_speed);
}

// For one raw byte. Equation 4's t - w t (r - 1) / r is (1 - w) t + w t / r.
double storage_cost(double ratio, const Level& level, const config::Weights& weights) {
  return (1 - weights.ratio) / level.bandwidth + weights.ratio * (1 / level.bandwidth + level.price) / ratio;
}

struct Choice {
  Estimate estimate;
  double processor_cost = 0;
};

// Leaves out each candidate that another beats on both time and ratio: it can win on no level.
std::vector<Choice> useful_choices(const Task& task, const config::Weights& weights) {
  const bool any_shrinks = std::ranges::any_of(task.estimates, [](const Estimate& one) { return one.ratio >= 1; });
  std::vector<Choice> choices;
  choices.reserve(task.estimates.size());
  for (const Estimate& estimate : task.estimates) {
    if (estimate.ratio >= 1 || !any_shrinks) choices.push_back({estimate, processor_cost(estimate, weights)});
  }
  std::ranges::sort(choices, {}, [](const Choice& one) { return std::pair(one.processor_cost, -one.estimate.ratio); });
  size_t kept = 0;
  for (const Choice& choice : choices) {
    if (kept == 0 || choice.estimate.ratio > choices[kept - 1].estimate.ratio) choices[kept++] = choice;
  }
  choices.resize(kept);
  return choices;
}

// Costs are linear in length, so some best placement has every level either unused or filled, but for one that takes
// the rest. For each choice of that one, the paper's recursion decides the others.
class Search {
 public:
  Search(const Task& task, std::span<const Level> levels)
      : task_(task), levels_(levels), weights_(task.weights.normalised()), choices_(useful_choices(task, weights_)) {}

  Placement best() {
    if (Placement whole = best_if_it_fits_whole(); !whole.pieces.empty()) return whole;
    Placement best;
    for (rest_level_ = 0; rest_level_ < levels_.size(); ++rest_level_) {
      memo_.clear();
      const Placement& found = match(0, task_.size);
      if (found.cost < best.cost) best = found;
    }
    std::ranges::sort(best.pieces, {}, [&](const Piece& one) { return std::pair(one.length % task_.unit, one.level); });
    return best;
  }

 private:
  double cost(size_t length, const Choice& choice, const Level& level) const {
    return level.latency + length * (choice.processor_cost + storage_cost(choice.estimate.ratio, level, weights_));
  }

  static double raw_room(const Choice& choice, const Level& level) { return level.free * choice.estimate.ratio; }

  // The usual case. No split is cheaper than the cheapest whole.
  Placement best_if_it_fits_whole() const {
    Piece best;
    double least = std::numeric_limits<double>::infinity();
    bool fits = false;
    for (size_t level = 0; level < levels_.size(); ++level) {
      if (levels_[level].free == 0) continue;
      for (const Choice& choice : choices_) {
        const double whole = cost(task_.size, choice, levels_[level]);
        if (whole >= least) continue;
        least = whole;
        best = {task_.size, level, choice.estimate};
        fits = task_.size <= raw_room(choice, levels_[level]);
      }
    }
    return fits ? Placement{{best}, least} : Placement{};
  }

  Placement place_rest(size_t length) const {
    Placement best;
    for (const Choice& choice : choices_) {
      const double total = cost(length, choice, levels_[rest_level_]);
      if (length <= raw_room(choice, levels_[rest_level_]) && total < best.cost) {
        best = {{{length, rest_level_, choice.estimate}}, total};
      }
    }
    return best;
  }

  const Placement& match(size_t level, size_t remaining) {
    if (level == rest_level_) ++level;
    const auto [entry, is_new] = memo_.try_emplace({level, remaining});
    Placement& best = entry->second;
    if (!is_new) return best;
    if (level == levels_.size()) return best = place_rest(remaining);

    best = match(level + 1, remaining);
    for (const Choice& choice : choices_) {
      // The level is filled with whole units, with or without the task's odd end.
      for (const size_t odd_end : {size_t{0}, remaining % task_.unit}) {
        const double units = std::floor((raw_room(choice, levels_[level]) - odd_end) / task_.unit);
        const double filled = units * task_.unit + odd_end;
        if (filled <= 0 || filled >= remaining) continue;
        const auto length = static_cast<size_t>(filled);
        const Placement& others = match(level + 1, remaining - length);
        const double total = cost(length, choice, levels_[level]) + others.cost;
        if (total >= best.cost) continue;
        best = {others.pieces, total};
        best.pieces.push_back({length, level, choice.estimate});
      }
    }
    return best;
  }

  const Task& task_;
  std::span<const Level> levels_;
  config::Weights weights_;
  std::vector<Choice> choices_;
  size_t rest_level_ = 0;
  std::map<std::pair<size_t, size_t>, Placement> memo_;  // by level and remaining bytes
};

}  // namespace

double piece_cost(size_t length, const Estimate& estimate, const Level& level, const config::Weights& weights) {
  const config::Weights shares = weights.normalised();
  return level.latency + length * (processor_cost(estimate, shares) + storage_cost(estimate.ratio, level, shares));
}

void set_prices(std::span<Level> levels) {
  const double onward_trip = 1 / levels.back().bandwidth;
  // With tiers above it, a byte sent straight to the destination also keeps the program waiting.
  levels.back().price = levels.size() > 1 ? onward_trip : 0;
  // A byte put here pushes a later one down a level, the more likely the fuller this one is.
  double cost_below = onward_trip;
  for (size_t i = levels.size() - 1; i-- > 0;) {
    Level& level = levels[i];
    if (level.free == 0) continue;
    const double scarcity = std::clamp(1 - static_cast<double>(level.free) / level.capacity, 0.0, kMaxScarcity);
    const double displacement = scarcity * std::max(0.0, cost_below - 1 / level.bandwidth);
    level.price = onward_trip + displacement;
    cost_below = std::min(cost_below, 1 / level.bandwidth + displacement);
  }
}

Placement place(const Task& task, std::span<const Level> levels) { return Search(task, levels).best(); }

}  // namespace hcompress::engine
