#include <nlohmann/json.hpp>

#include "config/units.h"
#include "engine/api/c_barrier.h"
#include "engine/buffers/named_buffers.h"
#include "engine/inference/inference.h"
#include "engine/runtime/parallel.h"
#include "engine/staging/stager.h"

namespace {

using namespace hcompress;
using namespace hcompress::engine;

config::Config load_config(const char* path) {
  config::Config loaded = config::load(path == nullptr ? "" : path);
  validate(loaded);
  return loaded;
}

NamedBuffers buffers_of(const config::Config& settings) { return NamedBuffers(settings, config::job_rank().index); }

codecs::Layout given_or_inferred(ByteView bytes, const hcompress_array* array) {
  return array != nullptr ? layout_of(array, bytes.size()) : infer_layout(bytes);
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
  return c_barrier([&] {
    non_null(name, "name");
    const config::Config settings = load_config(config);
    const ByteView bytes = bytes_at(data, size, "data");
    const codecs::Layout layout = given_or_inferred(bytes, array);
    const std::string label = label_of(array, size);
    buffers_of(settings).put(name, bytes, layout, options != nullptr ? options->options : options_for(settings, name),
                             bytes_of(label));
  });
}

int hcompress_get(const char* config, const char* name, void** data, size_t* size, char** json) {
  return c_barrier([&] {
    non_null(data, "data");
    NamedBuffer buffer = buffers_of(load_config(config)).get(non_null(name, "name"));
    *non_null(size, "size") = buffer.bytes.size();
    nlohmann::ordered_json description = describe_array(buffer.label);
    description["size"] = *size;
    if (json != nullptr) hand_out(description, json);
    *data = buffer.bytes.release();
  });
}

int hcompress_remove(const char* config, const char* name) {
  return c_barrier([&] { buffers_of(load_config(config)).remove(non_null(name, "name")); });
}

int hcompress_set_weights(const char* weights) {
  return c_barrier(
      [&] { override_weights(weights == nullptr ? std::nullopt : std::optional(config::parse_weights(weights))); });
}

int hcompress_analyze(const void* data, size_t size, const hcompress_array* array, char** json) {
  return c_barrier([&] {
    const ByteView bytes = bytes_at(data, size, "data");
    const codecs::Layout layout = given_or_inferred(bytes, array);
    nlohmann::ordered_json found{{"format", name(infer_format(bytes))},
                                 {"distribution", name(infer_distribution(bytes, layout))},
                                 {"type", type_of(layout)},
                                 {"shape", layout.shape}};
    if (array == nullptr && layout.shape.empty()) found["shape"].push_back(size / layout.element_size());
    hand_out(found, json);
  });
}

int hcompress_reason_to_skip(const char* config, const char* dataset, size_t size, char** reason) {
  return c_barrier([&] {
    non_null(reason, "reason");
    *reason = hand_out(load_config(config).datasets.reason_to_skip(non_null(dataset, "dataset"), size).value_or(""));
  });
}

int hcompress_parse_size(const char* text, uint64_t* bytes) {
  return c_barrier([&] { *non_null(bytes, "bytes") = config::parse_size(non_null(text, "text")); });
}

int hcompress_parse_bandwidth(const char* text, double* bandwidth) {
  return c_barrier([&] { *non_null(bandwidth, "bandwidth") = config::parse_bandwidth(non_null(text, "text")); });
}

int hcompress_format_size(double bytes, char** text) {
  return c_barrier([&] {
    non_null(text, "text");
    *text = hand_out(config::format_size(bytes));
  });
}

int hcompress_thread_count(size_t* count) {
  return c_barrier([&] { *non_null(count, "count") = thread_count(); });
}

int hcompress_job_rank(char** json) {
  return c_barrier([&] {
    const config::JobRank rank = config::job_rank();
    hand_out({rank.index, rank.count, rank.on_this_host}, json);
  });
}
