// The measurements of bench_engine.py, which writes the chunks and makes the tables. Times are the thread's CPU time.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "codecs/base/scratch.h"
#include "engine/api/c_barrier.h"
#include "engine/encode/compress.h"
#include "engine/model/candidates.h"
#include "engine/runtime/stopwatch.h"
#include "engine/select/slab_plan.h"
#include "engine/staging/stager.h"

using namespace hcompress;
using namespace hcompress::engine;
using Json = nlohmann::ordered_json;

namespace {

constexpr int kRuns = 3;
const uint32_t kInterval = config::Learning().interval;

struct Chunk {
  std::vector<uint8_t> bytes;
  codecs::Layout layout;
};

struct Array {
  std::string name;
  std::vector<Chunk> chunks;
};

struct Result {
  double raw = 0;
  double stored = 0;
  double compress = INFINITY;
  double decompress = INFINITY;

  void keep_least(const Result& run) {
    *this = {run.raw, run.stored, std::min(compress, run.compress), std::min(decompress, run.decompress)};
  }
  Json json() const { return {{"raw", raw}, {"stored", stored}, {"compress", compress}, {"decompress", decompress}}; }
};

std::vector<Array> load(const Json& listed) {
  std::vector<Array> arrays;
  for (const auto& [name, chunks] : listed.items()) {
    arrays.push_back({name, {}});
    for (const Json& chunk : chunks) {
      std::ifstream file(chunk["path"].get<std::string>(), std::ios::binary);
      std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
      const auto type = chunk["type"].get<std::string>();
      const auto shape = chunk["shape"].get<std::vector<size_t>>();
      const hcompress_array array{type.c_str(), shape.size(), shape.data(), nullptr};
      const codecs::Layout layout = layout_of(&array, bytes.size());
      arrays.back().chunks.push_back({std::move(bytes), layout});
    }
  }
  return arrays;
}

double time_to_decode(ByteView stored, const Chunk& chunk) {
  codecs::Scratch decoded(chunk.bytes.size());
  Stopwatch watch;
  decompress(stored, decoded.bytes());
  const double seconds = watch.lap();
  if (!std::ranges::equal(decoded.bytes(), chunk.bytes)) throw std::runtime_error("a chunk came back changed");
  return seconds;
}

Result run_pinned(const Chunk& chunk, const codecs::Recipe& recipe) {
  const codecs::ChunkWriter writer(chunk.bytes, chunk.layout);
  Result best;
  for (int run = 0; run < kRuns && (run == 0 || best.compress < 0.02); ++run) {
    codecs::Scratch stored;
    stored.buffer().append(writer.preamble());
    Stopwatch watch;
    writer.encode({0, chunk.bytes.size()}, recipe, stored.buffer());
    const double seconds = watch.lap();
    best.keep_least(
        {1.0 * chunk.bytes.size(), 1.0 * stored.bytes().size(), seconds, time_to_decode(stored.bytes(), chunk)});
  }
  return best;
}

struct Choice {
  Result result;
  std::string candidate;
  double predicted_ratio = 1;
};

// One chunk with nothing but one level to write to, which is the paper's own cost.
Choice run_engine(const Chunk& chunk, OnlineModel& online_model, bool learns, double bandwidth) {
  const Adaptation adaptation{online_model, learns, [&] { return std::vector<Level>{{bandwidth}}; }};
  codecs::Scratch stored;
  Choice choice;
  const EngineSeconds seconds =
      ChunkEncoder(chunk.bytes, chunk.layout, {}).encode(&adaptation, [&](size_t, const EncodedPiece& piece) {
        stored.buffer().append(piece.stored);
        choice.candidate = piece.candidate;
        choice.predicted_ratio = piece.expected_ratio;
      });
  choice.result = {1.0 * chunk.bytes.size(), 1.0 * stored.bytes().size(), seconds.encoding,
                   time_to_decode(stored.bytes(), chunk)};
  return choice;
}

Json json_of(const Choice& choice) {
  Json json = choice.result.json();
  json["candidate"] = choice.candidate;
  json["predicted_ratio"] = choice.predicted_ratio;
  return json;
}

// A candidate whose first chunk took far longer than writing it raw at 10 MB/s is not run on the others.
Json every_candidate(const Array& array) {
  Json table;
  for (const Chunk& chunk : array.chunks) {
    const SlabPlan plan(chunk.bytes, chunk.layout, {});
    const std::vector<Estimate> estimates = plan.estimates(Model::built_in());
    const bool constant = std::ranges::count(estimates, kConstantCandidate, &Estimate::candidate) > 0;
    for (size_t c = 0; c < candidates().size(); ++c) {
      const auto estimate = std::ranges::find(estimates, c, &Estimate::candidate);
      if (c == kConstantCandidate || (!is_modelled(c) && estimate == estimates.end())) continue;
      Json& rows = table[candidates()[c].name];
      if (!rows.empty() && rows[0]["compress"].get<double>() > 2 * rows[0]["stored"].get<double>() / 10e6 + 0.02)
        continue;
      rows.push_back(run_pinned(chunk, plan.recipe(constant && c != kNoCompression ? kConstantCandidate : c)).json());
      if (estimate != estimates.end()) rows.back()["predicted_ratio"] = estimate->ratio;
    }
  }
  return table;
}

// Each run starts from the built-in model, which has seen no real data. The first run's choices count; as for a pinned
// candidate, each has the least time of the runs that repeated it.
Json engines_choices(const Array& array, double bandwidth) {
  std::vector<Choice> choices;
  for (int run = 0; run < kRuns; ++run) {
    OnlineModel online_model(Model::built_in(), kInterval);
    for (size_t i = 0; i < array.chunks.size(); ++i) {
      const Choice choice = run_engine(array.chunks[i], online_model, true, bandwidth);
      if (run == 0) choices.push_back(choice);
      if (choice.candidate == choices[i].candidate) choices[i].result.keep_least(choice.result);
    }
  }
  Json rows;
  for (const Choice& choice : choices) rows.push_back(json_of(choice));
  return rows;
}

// One online model through all the arrays; each prediction is made before its chunk is seen.
Json one_pass(const std::vector<Array>& arrays, bool learns, double bandwidth) {
  OnlineModel online_model(Model::built_in(), kInterval);
  Json rows;
  for (const Array& array : arrays) {
    for (const Chunk& chunk : array.chunks) {
      rows.push_back(json_of(run_engine(chunk, online_model, learns, bandwidth)));
      rows.back()["first"] = &chunk == &array.chunks.front();
    }
  }
  return rows;
}

// The candidates chosen for the array's first chunk, written over and over, under a model that is off by `factor`
// about both speeds of one codec.
Json choices_after_error(const Array& array, codecs::CodecId codec, double factor, int count) {
  Model model = Model::built_in();
  for (size_t c = 0; c < candidates().size(); ++c) {
    if (candidates()[c].coder.codec != codec) continue;
    model.by_candidate[c].log_compress_speed[feature("one")] += std::log2(factor);
    model.by_candidate[c].log_decompress_speed[feature("one")] += std::log2(factor);
  }
  OnlineModel online_model(model, kInterval);
  Json names;
  for (int i = 0; i < count; ++i)
    names.push_back(run_engine(array.chunks.front(), online_model, true, 100e6).candidate);
  return names;
}

Json recovery(const Array& array) {
  const Json right = choices_after_error(array, codecs::CodecId::none, 1, 200);
  const auto usual = std::ranges::find(candidates(), right.back().get<std::string>(), &Candidate::name);
  if (!is_modelled(usual - candidates().begin())) return {};
  const codecs::CodecId rival =
      usual->coder.codec == codecs::CodecId::zstd ? codecs::CodecId::ans : codecs::CodecId::zstd;
  return {{"right", right},
          {"slow", choices_after_error(array, usual->coder.codec, 0.1, 200)},
          {"fast", choices_after_error(array, rival, 10, 200)}};
}

// Through a real stager. With `hold`, each chunk is written once and kept; without, `count` are written, and released
// 16 at a time.
Json stage(const std::vector<Array>& arrays, const Json& job) {
  // A pinned candidate is timed with its memory and codec already set up. This pass has a model of its own.
  one_pass(arrays, false, 25e6);
  Stager stager(config::parse(job["config"].get<std::string>()), "unused.h5");
  std::vector<const Chunk*> chunks;
  for (const Array& array : arrays) {
    for (const Chunk& chunk : array.chunks) chunks.push_back(&chunk);
  }
  const bool hold = job["hold"];
  std::vector<Staged> held;
  double staging = 0;
  double decoding = 0;
  for (size_t i = 0; i < (hold ? chunks.size() : job["count"].get<size_t>()); ++i) {
    // Runs of one chunk stand for a dataset's many.
    const Chunk& chunk = *chunks[hold ? i : i * chunks.size() / job["count"].get<size_t>()];
    Stopwatch watch;
    Staged staged = stager.stage(chunk.bytes, chunk.layout, {});
    staging += watch.lap();
    if (hold) decoding += time_to_decode(staged.read(), chunk);
    if (!hold && held.size() == 16) held.clear();
    held.push_back(std::move(staged));
  }
  Json report = Json::parse(stager.report().to_json("", 0));
  report["staging_seconds"] = staging;
  report["decoding_seconds"] = decoding;
  return report;
}

Json run(const Json& job) {
  const std::vector<Array> arrays = load(job["arrays"]);
  const auto what = job["measure"].get<std::string>();
  if (what == "stage") return stage(arrays, job);
  if (what == "pass") return one_pass(arrays, job["learns"], job["bandwidth"]);
  Json by_array;
  for (const Array& array : arrays) {
    if (what == "recovery") {
      by_array[array.name] = recovery(array);
      continue;
    }
    // Together, so that a drift in the machine's speed touches both alike.
    by_array[array.name]["pinned"] = every_candidate(array);
    for (const double bandwidth : job["bandwidths"])
      by_array[array.name]["engine"].push_back(engines_choices(array, bandwidth));
  }
  return by_array;
}

}  // namespace

int main() try { std::cout << run(Json::parse(std::cin)) << '\n'; } catch (const std::exception& error) {
  std::cerr << "engine_bench: " << error.what() << '\n';
  return 1;
}
