#include <nlohmann/json.hpp>
#include <sstream>

#include "codecs/chunk/chunk.h"
#include "codecs/chunk/payload.h"
#include "engine/api/c_barrier.h"
#include "engine/encode/compress.h"

namespace {

using namespace hcompress;
using engine::bytes_at;
using engine::c_barrier;
using engine::require_pointer;

// The names are literals, so they end in a zero.
const char* name_at(std::span<const std::string_view> names, size_t index) {
  return index < names.size() ? names[index].data() : nullptr;  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

}  // namespace

void hcompress::engine::describe_array(ByteView label, nlohmann::json& description) {
  std::istringstream text(std::string(label.begin(), label.end()));
  std::array<std::string, 3> parts;
  std::getline(std::getline(std::getline(text, parts[0], ';'), parts[1], ';'), parts[2], '\0');
  std::istringstream lengths(parts[1]);
  description["type"] = parts[0];
  description["shape"] = std::vector<size_t>(std::istream_iterator<size_t>(lengths), {});
  description["note"] = parts[2];
}

const char* hcompress_codec_name(size_t index) { return name_at(codecs::kCodecNames, index); }

const char* hcompress_transform_name(size_t index) { return name_at(codecs::kTransformNames, index); }

hcompress_options* hcompress_options_new() { return new (std::nothrow) hcompress_options; }

void hcompress_options_free(hcompress_options* options) { delete options; }

int hcompress_options_set(hcompress_options* options, const char* key, const char* value) {
  return c_barrier([&] {
    require_pointer(options, "options");
    require_pointer(key, "key");
    require_pointer(value, "value");
    options->options.set(key, value);
  });
}

int hcompress_compress(const void* data, size_t size, const hcompress_array* array, const hcompress_options* options,
                       void** stored, size_t* stored_size) {
  return c_barrier([&] {
    require_pointer(stored, "stored");
    require_pointer(stored_size, "stored_size");
    const codecs::Layout layout = engine::layout_of(array, size);
    const std::string label = engine::label_of(array, size);
    Buffer result = engine::compress(bytes_at(data, size, "data"), layout, engine::options_of(options),
                                     bytes_at(label.data(), label.size(), "label"));
    *stored_size = result.size();
    *stored = result.release();
  });
}

int hcompress_decompressed_size(const void* stored, size_t stored_size, size_t* size) {
  return c_barrier([&] {
    require_pointer(size, "size");
    *size = codecs::ChunkReader(bytes_at(stored, stored_size, "stored")).raw_size();
  });
}

int hcompress_decompress(const void* stored, size_t stored_size, void* data, size_t size) {
  return c_barrier([&] {
    if (size > 0) require_pointer(data, "data");
    engine::decompress(bytes_at(stored, stored_size, "stored"), {static_cast<uint8_t*>(data), size});
  });
}

int hcompress_describe(const void* stored, size_t stored_size, char** json) {
  return c_barrier([&] {
    require_pointer(json, "json");
    const codecs::ChunkReader reader(bytes_at(stored, stored_size, "stored"));
    nlohmann::json description{{"size", reader.raw_size()}};
    for (const codecs::SubTask& subtask : reader.subtasks()) {
      reader.verify(subtask);

      description["subtasks"].push_back({{"offset", subtask.slab.offset},
                                         {"length", subtask.slab.length},
                                         {"stored_size", subtask.stored.size()},
                                         {"codec", codecs::kCodecNames[subtask.codec]},
                                         {"transform", name_of(codecs::stored_transform(subtask.transform))}});
    }
    if (std::ranges::count(reader.label(), ';') >= 2) engine::describe_array(reader.label(), description);
    *json = engine::hand_out(description.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
  });
}
