#include <nlohmann/json.hpp>

#include "codecs/chunk/chunk.h"
#include "codecs/chunk/payload.h"
#include "engine/api/c_barrier.h"
#include "engine/encode/write_once.h"
#include "engine/staging/chunk_format.h"

namespace {

using namespace hcompress;
using namespace hcompress::engine;

// The names are literals, so they end in a zero.
const char* name_at(std::span<const std::string_view> names, size_t index) {
  return index < names.size() ? names[index].data() : nullptr;  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

}  // namespace

const char* hcompress_codec_name(size_t index) { return name_at(codecs::kCodecNames, index); }

const char* hcompress_transform_name(size_t index) { return name_at(codecs::kTransformNames, index); }

hcompress_options* hcompress_options_new() { return new (std::nothrow) hcompress_options; }

void hcompress_options_free(hcompress_options* options) { delete options; }

int hcompress_options_set(hcompress_options* options, const char* key, const char* value) {
  return c_barrier([&] { non_null(options, "options")->options.set(non_null(key, "key"), non_null(value, "value")); });
}

int hcompress_compress(const void* data, size_t size, const hcompress_array* array, const hcompress_options* options,
                       void** stored, size_t* stored_size) {
  return c_barrier([&] {
    non_null(stored, "stored");
    non_null(stored_size, "stored_size");
    const codecs::Layout layout = layout_of(array, size);
    const std::string label = label_of(array, size);
    Buffer result = compress_once(bytes_at(data, size, "data"), layout, options_of(options), bytes_of(label));
    *stored_size = result.size();
    *stored = result.release();
  });
}

int hcompress_compress_chunk(const void* data, size_t size, const hcompress_array* array,
                             const hcompress_options* options, int written_once, void** stored, size_t* stored_size) {
  return c_barrier([&] {
    non_null(stored, "stored");
    non_null(stored_size, "stored_size");
    const auto encode = written_once != 0 ? compress_once : compress;
    Buffer result = encode(bytes_at(data, size, "data"), layout_of(array, size), options_of(options), {});
    *stored_size = result.size();
    *stored = result.release();
  });
}

int hcompress_decompressed_size(const void* stored, size_t stored_size, size_t* size) {
  return c_barrier(
      [&] { *non_null(size, "size") = codecs::ChunkReader(bytes_at(stored, stored_size, "stored")).raw_size(); });
}

int hcompress_decompress(const void* stored, size_t stored_size, void* data, size_t size) {
  return c_barrier([&] {
    if (size > 0) non_null(data, "data");
    decompress(bytes_at(stored, stored_size, "stored"), {static_cast<uint8_t*>(data), size});
  });
}

int hcompress_describe(const void* stored, size_t stored_size, char** json) {
  return c_barrier([&] {
    const codecs::ChunkReader reader(bytes_at(stored, stored_size, "stored"));
    nlohmann::ordered_json description{{"size", reader.raw_size()}};
    for (const codecs::SubTask& subtask : reader.subtasks()) {
      reader.verify(subtask);
      description["subtasks"].push_back({{"offset", subtask.slab.offset},
                                         {"length", subtask.slab.length},
                                         {"stored_size", subtask.stored.size()},
                                         {"codec", codecs::kCodecNames[subtask.codec]},
                                         {"transform", name_of(codecs::stored_transform(subtask.transform))}});
    }
    const std::string label(reader.label().begin(), reader.label().end());
    if (std::ranges::count(label, ';') >= 2) description.update(describe_array(label));
    hand_out(description, json);
  });
}

int hcompress_deflate(const void* data, size_t size, const hcompress_array* array, const hcompress_options* options,
                      int level, void** stored, size_t* stored_size) {
  return c_barrier([&] {
    non_null(stored, "stored");
    non_null(stored_size, "stored_size");
    using Filter = codecs::DeflatePipeline::Filter;
    const codecs::Layout layout = layout_of(array, size);
    const codecs::DeflatePipeline pipeline{{Filter::shuffle, Filter::deflate}, level, layout.element_size()};
    if (!pipeline.is_valid()) throw std::invalid_argument("the level must be from 0 to 9");
    if (size > codecs::kMaxChunkSize) throw std::invalid_argument("a chunk must be at least 1 MiB under 4 GiB");
    Buffer result = DeflateFormat(pipeline, layout, options_of(options).accuracy).encode(bytes_at(data, size, "data"));
    *stored_size = result.size();
    *stored = result.release();
  });
}

int hcompress_inflate(const void* stored, size_t stored_size, unsigned filter_mask, const hcompress_pipeline* pipeline,
                      void* data, size_t size) {
  return c_barrier([&] {
    if (size > 0) non_null(data, "data");
    codecs::DeflatePipeline known{{}, 0, non_null(pipeline, "pipeline")->element_size};
    for (const int filter : std::span(non_null(pipeline->filters, "filters"), pipeline->count))
      known.filters.push_back(static_cast<codecs::DeflatePipeline::Filter>(std::clamp(filter, 0, UINT8_MAX)));
    if (!known.is_valid())
      throw std::invalid_argument("the filters must be deflate, with at most a shuffle before it and a fletcher32");
    known.decode(bytes_at(stored, stored_size, "stored"), filter_mask, {static_cast<uint8_t*>(data), size});
  });
}
