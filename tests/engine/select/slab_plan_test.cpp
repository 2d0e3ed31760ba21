#include "engine/select/slab_plan.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <random>

#include "engine/model/model.h"

using namespace hcompress;
using namespace hcompress::engine;

namespace {

// The logarithm of the built-in model's ratio over the real one.
double error_of(std::string_view name, ByteView slab, const codecs::Layout& layout) {
  const size_t candidate = std::ranges::find(candidates(), name, &Candidate::name) - candidates().begin();
  const SlabPlan plan(slab, layout, {});
  const std::vector<Estimate> estimates = plan.estimates(Model::built_in());
  const auto estimate = std::ranges::find(estimates, candidate, &Estimate::candidate);
  REQUIRE(estimate != estimates.end());
  Buffer stored;
  codecs::ChunkWriter(slab, layout).encode({0, slab.size()}, plan.recipe(candidate), stored);
  return std::log2(estimate->ratio * static_cast<double>(stored.size()) / static_cast<double>(slab.size()));
}

}  // namespace

TEST_CASE("the byte columns of integers that count up are known to repeat", "[slab plan]") {
  const unsigned run_length = GENERATE(100, 400);
  std::mt19937 random(1);
  std::vector<int64_t> ids(100'000);
  int64_t next = 0;
  for (int64_t& id : ids) id = next += random() % run_length == 0 ? 2 + static_cast<int64_t>(random() % 50) : 1;
  codecs::Layout layout;
  layout.fields = {{codecs::Kind::signed_integer, 8}};
  for (const char* name : {"shuffle+lz4", "shuffle+zstd1"})
    CHECK(std::abs(error_of(name, bytes_of(ids), layout)) < 1.5);
}

TEST_CASE("text in columns can be packed", "[slab plan]") {
  std::mt19937 random(1);
  std::string lines;
  for (int line = 0; line < 20'000; ++line) lines += "NODE      " + std::to_string(100'000 + random() % 900'000);
  codecs::Layout layout;
  layout.fields = {{codecs::Kind::text, 1, false, 16}};
  CHECK(std::abs(error_of("shuffle+bitpack", bytes_of(lines), layout)) < 0.3);
}
