#include <cmath>
#include <nlohmann/json.hpp>

#include "codecs/chunk/chunk.h"
#include "engine/api/c_barrier.h"
#include "engine/learn/training.h"
#include "engine/model/candidates.h"
#include "tiers/store/probe.h"

struct hcompress_profiler {
  std::vector<hcompress::engine::Observation> observations;

  void add(const std::vector<hcompress::engine::Observation>& more) {
    observations.insert(observations.end(), more.begin(), more.end());
  }
};

namespace {

using namespace hcompress;
using namespace hcompress::engine;

// Geometric means.
nlohmann::ordered_json summarise(const std::vector<Observation>& observations) {
  nlohmann::ordered_json summary = nlohmann::ordered_json::array();
  for (size_t c = 0; c < candidates().size(); ++c) {
    size_t count = 0;
    Estimate logs{c, 0};
    for (const Observation& observation : observations) {
      if (observation.measured.candidate != c) continue;
      ++count;
      logs.ratio += std::log(observation.measured.ratio);
      logs.compress_speed += std::log(observation.measured.compress_speed);
      logs.decompress_speed += std::log(observation.measured.decompress_speed);
    }
    if (count == 0) continue;
    summary.push_back({{"candidate", candidates()[c].name},
                       {"samples", count},
                       {"ratio", std::exp(logs.ratio / count)},
                       {"compress_speed", std::exp(logs.compress_speed / count)},
                       {"decompress_speed", std::exp(logs.decompress_speed / count)}});
  }
  return summary;
}

}  // namespace

int hcompress_measure_directory(const char* path, double* bandwidth, double* latency) {
  return c_barrier([&] {
    tiers::Storage& storage = tiers::posix_storage();
    const uint64_t most = std::clamp<uint64_t>(storage.free_space(non_null(path, "path")) / 8, 4096, 64 << 20);
    const tiers::Speed speed = tiers::probe(storage, path, 0.25, most);
    *non_null(bandwidth, "bandwidth") = speed.bandwidth;
    *non_null(latency, "latency") = speed.latency;
  });
}

hcompress_profiler* hcompress_profiler_new() { return new (std::nothrow) hcompress_profiler; }

void hcompress_profiler_free(hcompress_profiler* profiler) { delete profiler; }

int hcompress_profiler_add(hcompress_profiler* profiler, const void* data, size_t size, const hcompress_array* array) {
  return c_barrier([&] {
    non_null(profiler, "profiler");
    const codecs::Layout layout = layout_of(array, size);
    const ByteView bytes = bytes_at(data, size, "data");
    for (const codecs::Slab& slab : codecs::cut_slabs(size, layout)) {
      profiler->add(observe(bytes.subspan(slab.offset, slab.length), layout, true));
    }
  });
}

int hcompress_profiler_add_synthetic(hcompress_profiler* profiler, size_t count) {
  return c_barrier([&] { non_null(profiler, "profiler")->add(observe_synthetic(count)); });
}

int hcompress_profiler_fit(const hcompress_profiler* profiler, char** model, char** summary) {
  return c_barrier([&] {
    non_null(profiler, "profiler");
    non_null(model, "model");
    non_null(summary, "summary");
    const std::string fitted = fit_model(profiler->observations, Model::built_in()).to_json();
    std::unique_ptr<char, void (*)(void*)> table(hand_out(summarise(profiler->observations).dump()), hcompress_free);
    *model = hand_out(fitted);
    *summary = table.release();
  });
}
