// The YAML configuration of docs/configuration.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/priority.h"

namespace hcompress::config {

enum class Drain : uint8_t { close, background, manual };
enum class Replication : uint8_t { sync, async };

struct Tier {
  std::string name;
  std::string path;  // absolute, with everything but {rank} expanded
  uint64_t capacity = 0;
  std::optional<double> bandwidth;  // bytes a second; measured where omitted
  double latency = 0;               // seconds for each write
  bool shared = false;              // every node sees the same directory

  std::string directory(int rank) const;
  bool operator==(const Tier&) const = default;
};

// How to compress, for the whole run or for some datasets.
struct Compression {
  Priority priority = Priority::balanced;
  std::optional<Weights> weights;  // replaces the priority's
  std::string codec;               // empty: chosen by the engine
  std::string transform;           // likewise
};

struct DatasetRule {
  std::string match;
  Compression compression;  // what the rule omits is the whole run's
};

// Patterns are shell wildcards over a dataset's path, in which * also matches slashes. The leading slash is optional.
struct Datasets {
  uint64_t min_size = uint64_t{64} << 10;
  std::vector<std::string> include{"*"};
  std::vector<std::string> exclude;
  std::vector<DatasetRule> rules;

  // Why the connector leaves alone a dataset of `size` bytes that has no filter; nothing if it compresses it.
  std::optional<std::string> reason_to_skip(std::string_view path, uint64_t size) const;
};

struct Learning {
  bool enabled = true;
  uint32_t interval = 16;  // sub-tasks between two updates of the model
  std::string model;       // the JSON file that it starts from and saves to; empty: the built-in model, never saved
};

struct Config {
  std::vector<Tier> tiers;                      // fastest first
  std::optional<double> destination_bandwidth;  // measured where omitted
  Compression compression;
  Drain drain = Drain::close;
  uint32_t replicas = 1;
  Replication replication = Replication::sync;
  Datasets datasets;
  Learning learning;

  // That of the first rule that matches, or else the whole run's.
  const Compression& compression_for(std::string_view dataset_path) const;
};

// Reads the file at `path`; if that is empty, the one that HCOMPRESS_CONFIG names; failing that, gives the defaults.
// Throws std::invalid_argument with the file, the line and the cause.
Config load(const std::string& path = {});
// `origin` is the file that the text came from: messages name it, and relative paths start in its directory.
Config parse(std::string_view yaml, const std::string& origin = "configuration");

}  // namespace hcompress::config
