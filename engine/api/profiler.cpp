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
using engine::c_barrier;
using engine::require_pointer;

// Geometric means.
nlohmann::json summarise(const std::vector<engine::Observation>& observations) {
  nlohmann::json summary = nlohmann::json::array();
  for (size_t c = 0; c < engine::candidates().size(); ++c) {
    size_t count = 0;
    engine::Estimate logs{c, 0};
    for (const engine::Observation& observation : observations) {
      if (observation.measured.candidate != c) continue;
      ++count;
      logs.ratio += std::log(observation.measured.ratio);
      logs.compress_speed += std::log(observation.measured.compress_speed);
      logs.decompress_speed += std::log(observation.measured.decompress_speed);
    }
    if (count == 0) continue;
    summary.push_back({{"candidate", engine::candidates()[c].name},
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
    require_pointer(path, "path");
    require_pointer(bandwidth, "bandwidth");
    require_pointer(latency, "latency");
    tiers::Storage& storage = tiers::posix_storage();
    const uint64_t most = std::clamp<uint64_t>(storage.free_space(path) / 8, 4096, 64 << 20);
    const tiers::Speed speed = tiers::probe(storage, path, 0.25, most);
    *bandwidth = speed.bandwidth;
    *latency = speed.latency;
  });
}

hcompress_profiler* hcompress_profiler_new() { return new (std::nothrow) hcompress_profiler; }

void hcompress_profiler_free(hcompress_profiler* profiler) { delete profiler; }

int hcompress_profiler_add(hcompress_profiler* profiler, const void* data, size_t size, const hcompress_array* array) {
  return c_barrier([&] {
    require_pointer(profiler, "profiler");
    const codecs::Layout layout = engine::layout_of(array, size);
    const ByteView bytes = engine::bytes_at(data, size, "data");
    for (const codecs::Slab& slab : codecs::cut_slabs(size, layout)) {
      profiler->add(engine::observe(bytes.subspan(slab.offset, slab.length), layout, true));
    }
  });
}

int hcompress_profiler_add_synthetic(hcompress_profiler* profiler, size_t count) {
  return c_barrier([&] {
    require_pointer(profiler, "profiler");
    profiler->add(engine::observe_synthetic(count));
  });
}

int hcompress_profiler_fit(const hcompress_profiler* profiler, char** model, char** summary) {
  return c_barrier([&] {
    require_pointer(profiler, "profiler");
    require_pointer(model, "model");
    require_pointer(summary, "summary");
    const std::string fitted = engine::fit_model(profiler->observations, engine::Model::built_in()).to_json();
    std::unique_ptr<char, void (*)(void*)> table(engine::hand_out(summarise(profiler->observations).dump()),
                                                 hcompress_free);
    *model = engine::hand_out(fitted);
    *summary = table.release();
  });
}
