// Which new datasets the connector compresses, and in which format.
#pragma once

#include <functional>

#include "config/config.h"
#include "vol/policy/known_filters.h"

namespace hcompress::vol {

bool fits_in_chunk(const Coords& chunk, size_t element_size);

struct NewDataset {
  hid_t type;
  hid_t space;
  hid_t properties;
  bool has_name;
  std::function<std::string()> path;
  size_t slab_bytes;
  std::function<Coords(const Coords& dims, size_t element_size)> chunk_if_contiguous;
  std::function<bool(uint64_t likely_bytes)> is_worth_the_plugin;
};

enum class Writers : uint8_t { one, several, several_atomically };

struct StoredProperties {
  Id properties{};              // invalid if they are the program's own
  engine::Accuracy rounding{};  // for deflate, whose parameters cannot say
};

StoredProperties properties_to_store(const NewDataset& dataset, const config::Config& config, Writers writers);

}  // namespace hcompress::vol
