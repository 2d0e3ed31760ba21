// A user's choices for one dataset or buffer.
#pragma once

#include <optional>
#include <string>

#include "codecs/streams/recipe.h"
#include "config/priority.h"
#include "engine/options/accuracy.h"

namespace hcompress::config {
struct Compression;
}

namespace hcompress::engine {

// What one second of compressing, of decompressing and of moving stored bytes is worth.
struct Goal {
  config::Weights weights;
  double bandwidth = 0;  // bytes a second
  // A priority by itself knows no real bandwidth, and values 1% of the stored size the same at any ratio: sizes are
  // then priced as if the smallest one within reach were the raw size.
  bool relative = false;
};

struct Options {
  config::Priority priority = config::Priority::balanced;
  std::optional<config::Weights> weights;  // replaces the priority's
  std::optional<double> bandwidth;         // replaces the priority's, in bytes a second
  std::string codec;                       // empty: chosen for each sub-task
  std::string transform;                   // likewise
  Accuracy accuracy{};

  // Sets one member from text, as the configuration file would have it. Both throw std::invalid_argument with the cause
  // and the valid choices.
  void set(std::string_view key, std::string_view value);
  void validate() const;
  // An object with the keys of set(), for the members that are set.
  std::string to_json() const;
  Goal goal() const;
  std::optional<codecs::CodecId> pinned_codec() const;
  std::optional<codecs::Transform> pinned_transform() const;
  bool operator==(const Options&) const = default;
};

Options options_from(const config::Compression& compression);

}  // namespace hcompress::engine
