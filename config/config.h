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
enum class Format : uint8_t { automatic, hcompress, gzip };
enum class Sync : uint8_t { flush, close };
enum class Replication : uint8_t { sync, async };

struct Tier {
  std::string name;
  std::string path;  // absolute, with everything but {rank} expanded; or what stands for a server
  uint64_t capacity = 0;
  std::optional<double> bandwidth;  // bytes a second; measured where omitted
  double latency = 0;               // seconds for each write
  bool shared = false;              // every node sees the same directory

  std::string directory(int rank) const;
  bool is_server() const;
  // Whether it can fail, or survive, apart from this host's directories.
  bool is_failure_domain() const { return shared || is_server(); }
  bool operator==(const Tier&) const = default;
};

inline constexpr uint32_t kMaxReplicas = 5;

// How to compress and stage, for the whole run or for some files or datasets.
struct Compression {
  Format format = Format::automatic;
  Priority priority = Priority::balanced;
  std::optional<Weights> weights;  // replaces the priority's
  std::string codec;               // empty: chosen by the engine
  std::string transform;           // likewise

  // Only a dataset rule sets these.
  std::optional<double> abs_error;
  std::optional<int> significant_bits;
  std::vector<double> fill_values;

  uint32_t replicas = 1;  // may exceed the number of tiers
  Replication replication = Replication::sync;
  bool replicas_are_a_wish = false;  // a requirement asked for as many as there are tiers, so fewer will do
};

// What a rule omits, it inherits: a dataset rule from the file rule, and that from the whole run.
struct DatasetRule {
  std::string match;
  Compression compression;
};

struct FileRule {
  std::string match;  // a shell wildcard over the absolute path, in which * also matches slashes
  Compression compression;
  Drain drain = Drain::close;
  Sync sync = Sync::flush;
  uint32_t hot_after_reads = 0;
  std::vector<DatasetRule> dataset_rules;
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
  std::vector<Tier> tiers;  // fastest first
  bool has_default_tiers = true;
  std::optional<double> destination_bandwidth;  // measured where omitted
  Compression compression;
  Drain drain = Drain::close;
  Sync sync = Sync::flush;
  bool interleave = true;        // where it is predicted to save time
  bool recode_replicas = true;   // likewise
  uint32_t hot_after_reads = 0;  // data read this often gains a replica in a faster tier; 0: never
  std::vector<FileRule> files;
  Datasets datasets;
  Learning learning;

  // With the first file rule that matches in the place of the whole run's settings, and no file rules left.
  Config for_file(std::string_view absolute_path) const;
  // That of the first rule that matches, or else `compression`.
  const Compression& compression_for(std::string_view dataset_path) const;
};

// Reads the file at `path`; if that is empty, the one that HCOMPRESS_CONFIG names; failing that, gives the defaults.
// HCOMPRESS_PRIORITY, _CODEC, _FORMAT, _DRAIN, _SYNC and _REPLICAS replace the top-level keys of those names.
// Throws std::invalid_argument with the file, the line and the cause.
Config load(const std::string& path = {});
// `origin` is the file that the text came from: messages name it, and relative paths start in its directory.
Config parse(std::string_view yaml, const std::string& origin = "configuration");

}  // namespace hcompress::config
