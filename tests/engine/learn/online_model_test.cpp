#include "engine/learn/online_model.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <random>

#include "engine/encode/chunk_encoder.h"
#include "engine/model/candidates.h"
#include "engine/model/model.h"
#include "tests/support/scratch.h"

using namespace hcompress;
using namespace hcompress::engine;
using Catch::Matchers::WithinRel;

namespace {

constexpr size_t kFirst = kPlainestCandidate;
constexpr double kSlab = 1 << 20;

Features features_at(double log_size) {
  Features features{};
  features[feature("one")] = 1;
  features[feature("log_size")] = log_size;
  return features;
}

// Ten candidates, each with a better ratio than the one before and at half its speed.
Model ladder() {
  Model model{std::vector<CandidateModel>(candidates().size())};
  for (size_t step = 0; step < 10; ++step) {
    CandidateModel& one = model.by_candidate[kFirst + step];
    one.log_ratio[feature("one")] = std::log2(4 - 2.5 / (1 + step));
    one.log_compress_speed[feature("one")] = std::log2(4e9) - step;
    one.log_decompress_speed[feature("one")] = std::log2(8e9) - step;
  }
  return model;
}

std::vector<Estimate> estimates_of(const Model& model) {
  std::vector<Estimate> estimates;
  for (size_t c = kFirst; c < kFirst + 10; ++c) estimates.push_back(model.predict(c, features_at(-1)));
  return estimates;
}

size_t choice_of(const Model& model, const Goal& goal) {
  return std::ranges::min(estimates_of(model), {}, [&](const Estimate& one) { return cost_of(one, goal); }).candidate;
}

}  // namespace

TEST_CASE("feedback finds how the ratio depends on the features", "[online model]") {
  OnlineModel online_model(ladder(), 4);
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    const double log_size = -4 * (random() / 0x1p32);
    online_model.record({features_at(log_size), {kFirst, std::exp2(0.2 - 0.9 * log_size)}});
  }
  for (const double log_size : {-0.5, -3.5}) {
    CHECK_THAT(online_model.model()->predict(kFirst, features_at(log_size)).ratio,
               WithinRel(std::exp2(0.2 - 0.9 * log_size), 0.02));
  }
  CHECK(online_model.model()->by_candidate[kFirst].log_compress_speed ==
        ladder().by_candidate[kFirst].log_compress_speed);
}

TEST_CASE("what a candidate did on one kind of data is remembered for that kind alone", "[online model]") {
  DataClusters kinds;
  const uint64_t first = kinds.classify(features_at(-1));
  kinds.find(first)->learn(kFirst, features_at(-1), 3);
  CHECK(kinds.find(kinds.classify(features_at(-5)))->outcomes(kFirst) == 0);
  REQUIRE(kinds.classify(features_at(-1.5)) == first);
  Estimate estimate{kFirst};
  kinds.find(first)->correct(estimate, features_at(-1.5));
  CHECK_THAT(estimate.ratio, WithinRel(3 * std::sqrt(2.0), 1e-9));

  for (int other = 2; other < 100; ++other) kinds.classify(features_at(-5 * other));
  CHECK(kinds.find(first) == nullptr);
}

TEST_CASE("a lesson outweighs a sample that has seen next to nothing", "[online model]") {
  const auto sparse = [](double log_size) {
    Features features = features_at(log_size);
    features[feature("unseen")] = 0.95;
    return features;
  };
  DataCluster cluster;
  cluster.learn(kFirst, sparse(-8), 300);
  Estimate estimate{kFirst};
  cluster.correct(estimate, sparse(-9));
  CHECK_THAT(estimate.ratio, WithinRel(300, 0.05));
}

TEST_CASE("a change in the data casts doubt on the lessons, and a large one ends them", "[online model]") {
  DataCluster cluster;
  const auto spread_of_rival = [&](double log_size) {
    Estimate estimate{kFirst + 1};
    cluster.correct(estimate, features_at(log_size));
    return estimate.spread;
  };
  cluster.learn(kFirst, features_at(-1), 4);
  cluster.learn(kFirst + 1, features_at(-1), 3);
  CHECK(spread_of_rival(-1) < 0.1);
  CHECK(spread_of_rival(-1.8) > 0.3);
  cluster.learn(kFirst, features_at(-1), 3);
  REQUIRE(cluster.outcomes(kFirst + 1) == 1);
  CHECK(spread_of_rival(-1) > 0.3);
  cluster.learn(kFirst, features_at(-1), 30);
  CHECK(cluster.outcomes(kFirst + 1) == 0);
}

TEST_CASE("a favourite that is in doubt is not run without its rival", "[online model]") {
  std::vector<uint8_t> bytes(64 << 10);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(i);
  // The entropy coder is believed a little better than the matcher, but with a wide spread. It gains nothing.
  Model model{std::vector<CandidateModel>(candidates().size())};
  for (CandidateModel& one : model.by_candidate) one.log_spread[feature("one")] = -8;
  for (const auto& [name, ratio] : {std::pair{"none+ans", 2.1}, {"none+zstd1", 2.0}}) {
    CandidateModel& one =
        model.by_candidate[std::ranges::find(candidates(), name, &Candidate::name) - candidates().begin()];
    one.log_ratio[feature("one")] = std::log2(ratio);
    one.log_compress_speed[feature("one")] = one.log_decompress_speed[feature("one")] = 30;
  }
  model.by_candidate[kFirst].log_spread[feature("one")] = 0.5;
  OnlineModel online_model(model, 16);
  const Adaptation adaptation{online_model, false, [] { return std::vector<Level>{{1e6}}; }};
  const codecs::Layout layout;
  CHECK(ChunkEncoder(bytes, layout, {}).to_buffer(&adaptation).size() < bytes.size() / 10);
}

TEST_CASE("a candidate whose ratio is underrated is found on a long run of like chunks", "[online model]") {
  std::vector<uint8_t> bytes(64 << 10);
  std::mt19937 random(1);
  for (uint8_t& byte : bytes) byte = 'a' + random() % 4;
  // Its only rival is no compression, and the model is sure that it gains nothing.
  Model model{std::vector<CandidateModel>(candidates().size())};
  for (const size_t c : {kNoCompression, kFirst}) {
    model.by_candidate[c].log_compress_speed[feature("one")] = c == kFirst ? 27 : 33;
    model.by_candidate[c].log_decompress_speed[feature("one")] = 33;
  }
  for (CandidateModel& one : model.by_candidate) one.log_spread[feature("one")] = -8;
  OnlineModel online_model(model, 16);
  const codecs::Layout layout;
  std::vector<size_t> sizes;
  const Adaptation adaptation{online_model, true, [] { return std::vector<Level>{{1e5}}; }};
  while (sizes.size() < 40) sizes.push_back(ChunkEncoder(bytes, layout, {}).to_buffer(&adaptation).size());
  CHECK(sizes.front() > bytes.size());
  CHECK(sizes.back() < bytes.size() / 2);
}

TEST_CASE("a codec that is far faster than believed is believed so after other transforms too", "[online model]") {
  const auto speed = [](const Model& model, std::string_view name) {
    const size_t candidate = std::ranges::find(candidates(), name, &Candidate::name) - candidates().begin();
    return model.predict(candidate, features_at(-1));
  };
  const Model& before = Model::built_in();
  OnlineModel online_model(before, 16);
  const Estimate believed = speed(before, "shuffle+lz4");
  online_model.record({features_at(-1), {believed.candidate, 0, 8 * believed.compress_speed}});
  CHECK(speed(*online_model.model(), "delta+lz4").compress_speed > 4 * speed(before, "delta+lz4").compress_speed);
  CHECK(speed(*online_model.model(), "delta+zstd1").compress_speed == speed(before, "delta+zstd1").compress_speed);
}

TEST_CASE("on a slower machine, the speeds that were never timed follow those that were", "[online model]") {
  const Estimate timed = ladder().predict(kFirst, features_at(-1));
  const Estimate untimed = ladder().predict(kFirst + 1, features_at(-1));
  OnlineModel online_model(ladder(), 1);
  for (int i = 0; i < 10; ++i) online_model.record({features_at(-1), {kFirst, 0, timed.compress_speed / 2}});
  Model saved = ladder();
  REQUIRE(online_model.merge_into(saved));
  for (const Model& model : {*online_model.model(), saved}) {
    CHECK_THAT(model.predict(kFirst, features_at(-1)).decompress_speed, WithinRel(timed.decompress_speed / 2, 0.2));
    CHECK_THAT(model.predict(kFirst + 1, features_at(-1)).compress_speed, WithinRel(untimed.compress_speed / 2, 0.2));
  }
}

TEST_CASE("a faster machine's pace is known after the first slab", "[online model]") {
  OnlineModel online_model(ladder(), 16);
  const auto untimed = [](const Model& model) { return model.predict(kFirst + 1, features_at(-1)).compress_speed; };
  online_model.record({features_at(-1), {kFirst, 0, 1.7 * ladder().predict(kFirst, features_at(-1)).compress_speed}});
  CHECK(untimed(*online_model.model()) > 1.4 * untimed(ladder()));
}

TEST_CASE("a slow first run counts for little, and bad news fades while nothing is compressed", "[online model]") {
  OnlineModel online_model(ladder(), 1);
  const auto speed = [&] { return online_model.model()->predict(kFirst, features_at(-1)).compress_speed; };
  const double believed = speed();
  const Outcome slow{features_at(-1), {kFirst, 0, believed / 3}};
  online_model.record(slow);
  CHECK(speed() > believed / 1.5);
  online_model.record(slow);
  CHECK(speed() < believed / 2.5);
  for (int i = 0; i < 100; ++i) online_model.record({features_at(-1), {kNoCompression, 1}});
  CHECK_THAT(speed(), WithinRel(believed, 0.05));
}

TEST_CASE("the model follows every n outcomes", "[online model]") {
  OnlineModel online_model(ladder(), 3);
  const auto first = online_model.model();
  const Outcome nearly_right{features_at(-1), {kFirst, 1.55}};
  online_model.record(nearly_right);
  online_model.record(nearly_right);
  CHECK(online_model.model() == first);
  online_model.record(nearly_right);
  CHECK(online_model.model()->predict(kFirst, features_at(-1)).ratio > 1.5001);
}

// On a simulated clock; `./run bench engine` does the same with real codecs.
TEST_CASE("choices recover from a speed that is wrong tenfold, for little time in trials", "[online model]") {
  const Goal goal{{0.25, 0.25, 0.5}, GENERATE(1e7, 1e8, 1e9)};
  const bool too_slow = GENERATE(true, false);
  const Model truth = ladder();
  const size_t best = choice_of(truth, goal);
  Model belief = truth;
  CandidateModel& wrong = belief.by_candidate[too_slow ? best : best + 2];
  for (Features* speed : {&wrong.log_compress_speed, &wrong.log_decompress_speed}) {
    (*speed)[feature("one")] += std::log2(too_slow ? 0.1 : 10);
  }
  REQUIRE(choice_of(belief, goal) != best);

  OnlineModel online_model(belief, 16);
  double working = 0;
  double trying = 0;
  for (int slab = 0; slab < 3000; ++slab) {
    const std::shared_ptr<const Model> model = online_model.model();
    if (slab == 200) CHECK(choice_of(*model, goal) == best);
    Estimate real = truth.predict(choice_of(*model, goal), features_at(-1));
    real.decompress_speed = 0;
    online_model.record({features_at(-1), real});
    working += kSlab / real.compress_speed;
    if (const auto trial = online_model.next_trial(estimates_of(*model), goal, kSlab / real.compress_speed)) {
      real = truth.predict(*trial, features_at(-1));
      const double seconds = kSlab / 16 * (1 / real.compress_speed + 1 / real.decompress_speed);
      online_model.finish_trial(Outcome{features_at(-1), real}, seconds);
      trying += seconds;
    }
  }
  CHECK(trying < 0.01 * working + 0.02);
}

TEST_CASE("saving keeps what other processes learned about other candidates", "[online model]") {
  const testing::ScratchDirectory scratch;
  const std::string path = scratch / "new/model.json";
  for (const size_t candidate : {kFirst, kFirst + 1}) {
    OnlineModel online_model(Model::built_in(), 16);
    for (int run = 0; run < 2; ++run) online_model.record({features_at(-1), {candidate, 0, 1e5}});
    update_model_file(path, [&](Model& saved) { return online_model.merge_into(saved); });
  }
  for (const size_t candidate : {kFirst, kFirst + 1}) {
    CHECK(load_model(path).predict(candidate, features_at(-1)).compress_speed < 2e5);
  }
  CHECK(scratch.files().size() == 1);
}
