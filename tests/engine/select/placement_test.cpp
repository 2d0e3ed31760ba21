#include "engine/select/placement.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <random>
#include <set>

using namespace hcompress::engine;
using Catch::Matchers::WithinRel;

namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr size_t kMiB = 1 << 20;

// Equation 4 as the paper writes it, for weights that add up to 1.
double paper_cost(double size, const Estimate& one, const Level& level, const Task& task) {
  const double io = size / level.bandwidth;
  return task.weights.compress * size / one.compress_speed + io -
         task.weights.ratio * io * (one.ratio - 1) / one.ratio + task.weights.decompress * size / one.decompress_speed +
         level.latency + task.weights.ratio * level.price * size / one.ratio;
}

// Every length on every level, with every candidate.
double brute_force(const Task& task, std::span<const Level> levels, size_t remaining) {
  if (remaining == 0) return 0;
  if (levels.empty()) return kInfinite;
  double best = brute_force(task, levels.subspan(1), remaining);
  for (size_t units = 0; units <= remaining / task.unit; ++units) {
    for (const size_t length : std::set{units * task.unit, units * task.unit + remaining % task.unit}) {
      double here = kInfinite;
      for (const Estimate& one : task.estimates) {
        if (length == 0 || one.ratio < 1 || length > levels[0].free * one.ratio) continue;
        here = std::min(here, paper_cost(length, one, levels[0], task));
      }
      if (here < kInfinite) best = std::min(best, here + brute_force(task, levels.subspan(1), remaining - length));
    }
  }
  return best;
}

const std::vector<Estimate> kLadder{{0, 1, 1e11, 1e11}, {1, 2, 1e9, 3e9}, {2, 3, 1e8, 1e9}, {3, 3.3, 5e6, 5e7}};

size_t candidate_on_first_level(std::span<const Level> levels) {
  const Placement placement = place({kMiB, kPlacementUnit, kLadder, {1, 0, 1}}, levels);
  REQUIRE(placement.pieces.size() == 1);
  REQUIRE(placement.pieces[0].level == 0);
  return placement.pieces[0].estimate.candidate;
}

}  // namespace

TEST_CASE("placement equals a brute-force search and overfills nothing", "[placement]") {
  size_t splits = 0;
  size_t impossible = 0;
  for (uint32_t seed = 0; seed < 10'000; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto between = [&](double low, double high) { return low * std::pow(high / low, random() / 0x1p32); };

    std::vector<Estimate> estimates{{0, 1, 1e11, 1e11}};
    for (size_t more = random() % 5; more > 0; --more) {
      estimates.push_back({estimates.size(), between(0.8, 5), between(1e6, 3e9), between(1e7, 5e9)});
    }
    const size_t unit = kPlacementUnit * (seed % 7 == 0 ? 3 : 1);
    const size_t size = unit * (random() % 10) + (seed % 2 == 0 ? unit : 1 + random() % unit);
    const double compress = between(0.01, 0.6);
    const double decompress = seed % 3 == 0 ? 0 : between(0.01, 0.39);
    const Task task{size, unit, estimates, {compress, decompress, 1 - compress - decompress}};

    std::vector<Level> levels(1 + random() % 4);
    for (Level& level : levels) {
      level.bandwidth = between(1e6, 1e10);
      level.latency = seed % 4 == 0 ? between(1e-7, 1e-4) : 0;
      level.free = random() % 8 == 0 ? 0 : static_cast<uint64_t>(size * between(0.03, 1));
      level.capacity = size;
    }
    if (seed % 5 < 2) levels.back().free = kUnbounded;
    if (seed % 3 == 1) set_prices(levels);

    const Placement placement = place(task, levels);
    const double expected = brute_force(task, levels, size);
    if (expected == kInfinite) {
      REQUIRE(placement.pieces.empty());
      ++impossible;
      continue;
    }
    size_t covered = 0;
    double cost = 0;
    std::set<size_t> used;
    for (const Piece& piece : placement.pieces) {
      REQUIRE(covered % unit == 0);
      REQUIRE(used.insert(piece.level).second);
      REQUIRE(piece.estimate.ratio >= 1);
      REQUIRE(piece.length / piece.estimate.ratio <= levels[piece.level].free);
      covered += piece.length;
      cost += piece_cost(piece.length, piece.estimate, levels[piece.level], task.weights);
    }
    REQUIRE(covered == size);
    REQUIRE_THAT(cost, WithinRel(expected, 1e-9));
    REQUIRE_THAT(placement.cost, WithinRel(expected, 1e-9));
    splits += placement.pieces.size() > 1 ? 1 : 0;
  }
  CHECK(splits > 2000);
  CHECK(impossible > 200);
}

TEST_CASE("with the paper's cost, a slower tier gets a heavier codec", "[placement]") {
  CHECK(candidate_on_first_level({{{1e10}}}) == 0);
  CHECK(candidate_on_first_level({{{1e8}}}) == 1);
  CHECK(candidate_on_first_level({{{1e7}}}) == 2);
  CHECK(candidate_on_first_level({{{1e5}}}) == 3);
}

TEST_CASE("the destination and scarce room both make the top tier compress", "[placement]") {
  std::vector<Level> levels{{1e10, 0, 100 * kMiB, 100 * kMiB}, {25e6}};
  set_prices(levels);
  CHECK(candidate_on_first_level(levels) == 1);
  levels[0].free = 10 * kMiB;
  set_prices(levels);
  CHECK(candidate_on_first_level(levels) == 2);
}

TEST_CASE("a pinned candidate is placed even if it grows the data", "[placement]") {
  const std::vector<Estimate> pinned{{5, 0.9, 1e8, 1e8}};
  CHECK(place({100, kPlacementUnit, pinned, {1, 1, 1}}, {{{1e8}}}).pieces.at(0).estimate.candidate == 5);
}
