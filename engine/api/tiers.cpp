#include <charconv>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "engine/api/c_barrier.h"
#include "engine/buffers/named_buffers.h"
#include "engine/inference/inference.h"
#include "engine/staging/stager.h"

namespace {

using namespace hcompress;
using engine::bytes_at;
using engine::c_barrier;
using engine::require_pointer;

config::Config load_config(const char* path) {
  config::Config loaded = config::load(path == nullptr ? "" : path);
  engine::validate(loaded);
  return loaded;
}

// This layer knows nothing of MPI, but every launcher leaves the rank in the environment.
int launcher_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* value = std::getenv(name);
    if (int rank = 0; value != nullptr && std::from_chars(value, value + std::strlen(value), rank).ec == std::errc())
      return rank;
  }
  return 0;
}

template <typename Work>
int with_buffers(const char* path, const char* name, const Work& work) {
  bool missing = false;
  const int status = c_barrier([&] {
    require_pointer(name, "name");
    const config::Config settings = load_config(path);
    try {
      work(engine::NamedBuffers(settings, launcher_rank()), settings);
    } catch (const engine::NoSuchBuffer&) {
      missing = true;
      throw;
    }
  });
  return missing ? HCOMPRESS_NOT_FOUND : status;
}

codecs::Layout given_or_inferred(ByteView bytes, const hcompress_array* array) {
  return array != nullptr ? engine::layout_of(array, bytes.size()) : engine::infer_layout(bytes);
}

std::string type_of(const codecs::Layout& layout) {
  std::string type;
  for (const codecs::Field& field : layout.fields) {
    if (!type.empty()) type += ',';
    if (field.is_number() && field.count > 1) type += std::to_string(field.count);
    if (field.big_endian) type += '>';
    type += "VuifS"[static_cast<size_t>(field.kind)] + std::to_string(field.is_number() ? field.width : field.count);
  }
  return type;
}

}  // namespace

int hcompress_put(const char* config, const char* name, const void* data, size_t size, const hcompress_array* array,
                  const hcompress_options* options) {
  return with_buffers(config, name, [&](engine::NamedBuffers buffers, const config::Config& settings) {
    const ByteView bytes = bytes_at(data, size, "data");
    const codecs::Layout layout = given_or_inferred(bytes, array);
    const std::string label = engine::label_of(array, size);
    buffers.put(name, bytes, layout, options != nullptr ? options->options : engine::options_for(settings, name),
                bytes_at(label.data(), label.size(), "label"));
  });
}

int hcompress_get(const char* config, const char* name, void** data, size_t* size, char** json) {
  return with_buffers(config, name, [&](const engine::NamedBuffers& buffers, const config::Config&) {
    require_pointer(data, "data");
    require_pointer(size, "size");
    engine::NamedBuffer buffer = buffers.get(name);
    if (json != nullptr) {
      nlohmann::json description{{"size", buffer.bytes.size()}};
      engine::describe_array(bytes_at(buffer.label.data(), buffer.label.size(), "label"), description);
      *json = engine::hand_out(description.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
    }
    *size = buffer.bytes.size();
    *data = buffer.bytes.release();
  });
}

int hcompress_remove(const char* config, const char* name) {
  return with_buffers(config, name, [&](engine::NamedBuffers buffers, const config::Config&) { buffers.remove(name); });
}

int hcompress_set_weights(const char* weights) {
  return c_barrier([&] {
    engine::override_weights(weights == nullptr ? std::nullopt : std::optional(config::parse_weights(weights)));
  });
}

int hcompress_analyze(const void* data, size_t size, const hcompress_array* array, char** json) {
  return c_barrier([&] {
    require_pointer(json, "json");
    const ByteView bytes = bytes_at(data, size, "data");
    const codecs::Layout layout = given_or_inferred(bytes, array);
    nlohmann::json found{{"format", name(engine::infer_format(bytes))},
                         {"distribution", name(engine::infer_distribution(bytes, layout))},
                         {"type", type_of(layout)},
                         {"shape", layout.shape}};
    if (array == nullptr && layout.shape.empty()) found["shape"].push_back(size / layout.element_size());
    *json = engine::hand_out(found.dump());
  });
}

int hcompress_reason_to_skip(const char* config, const char* dataset, size_t size, char** reason) {
  return c_barrier([&] {
    require_pointer(dataset, "dataset");
    require_pointer(reason, "reason");
    *reason = engine::hand_out(load_config(config).datasets.reason_to_skip(dataset, size).value_or(""));
  });
}
