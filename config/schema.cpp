#include "config/schema.h"

#include <unistd.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <stdexcept>

#include "config/default_tiers.h"
#include "config/environment.h"
#include "config/paths.h"
#include "config/requirements.h"
#include "config/servers.h"
#include "config/units.h"
#include "config/words.h"

namespace hcompress::config {
namespace {

using Node = YAML::Node;
using Reader = std::function<void(const Node&)>;
using Keys = std::vector<std::pair<std::string_view, Reader>>;

constexpr uint32_t kUsualHotReads = 2;
constexpr std::array<std::string_view, 3> kAccuracyKeys{"abs_error", "significant_bits", "fill_value"};

// Not a std::invalid_argument, so that the innermost place is the one reported.
struct ErrorAtLine : std::runtime_error {
  ErrorAtLine(const YAML::Mark& mark, const std::string& cause) : std::runtime_error(cause), line(mark.line + 1) {}
  int line;
};

void require(bool holds, const std::string& cause) {
  if (!holds) throw std::invalid_argument(cause);
}

void at(const Node& place, const std::string& prefix, const std::function<void()>& body) {
  try {
    body();
  } catch (const std::invalid_argument& error) {
    throw ErrorAtLine(place.Mark(), prefix + error.what());
  }
}

bool is_quoted(const Node& node) { return node.Tag() == "!"; }

// YAML takes any character beyond ASCII for a letter. In a path or a pattern, those that pass for its own spaces and
// quotes would go unnoticed, as would bytes that are not UTF-8.
const std::string& text(const Node& node) {
  require(node.IsScalar(), "expected a single value");
  const std::string escaped =
      nlohmann::json(node.Scalar()).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  for (const char* code : {"\\u00a0", "\\u00ab", "\\u200", "\\u201", "\\u202", "\\u3000", "\\ufeff", "\\ufffd"}) {
    require(is_quoted(node) || escaped.find(code) == escaped.npos,
            escaped + " has a typographic quote, dash or space, or is not UTF-8: retype it, or put it in plain quotes");
  }
  return node.Scalar();
}

bool is_among(std::string_view word, std::span<const std::string_view> names) {
  return std::ranges::find(names, canonical(word)) != names.end();
}

// Calls the readers in the order of `keys`, whatever the order in the file. A key without a value counts as omitted.
void read_map(const Node& map, const Keys& keys) {
  Names names;
  for (const auto& key : keys) names.push_back(key.first);
  require(map.IsMap(), "expected keys with values, as in '" + std::string(names[0]) + ": ...'");
  std::vector<std::optional<std::pair<Node, Node>>> entries(keys.size());
  for (const auto& entry : map) {
    at(entry.first, "", [&] {
      require(entry.first.Scalar().find('@') == std::string::npos, "put the url in quotes");  // and quote no password
      const std::string& key = text(entry.first);
      require(key.find(':') == key.npos, "'" + key + "' needs a space after its colon");
      require(
          !is_among(key, kAccuracyKeys) || is_among(key, names),
          "'" + key + "' belongs in a rule under datasets.rules, whose 'match' says which datasets may lose precision");
      auto& slot = entries[choose(key, names, "key")];
      require(!slot, "the key '" + key + "' is given twice");
      slot.emplace(entry.first, entry.second);
    });
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!entries[i] || entries[i]->second.IsNull()) continue;
    at(entries[i]->first, std::string(names[i]) + ": ", [&] { keys[i].second(entries[i]->second); });
  }
}

// A single item may stand for a list of one.
void read_list(const Node& list, const Reader& read_item) {
  require(!list.IsScalar() || is_quoted(list) || list.Scalar().find(", ") == std::string::npos,
          "a list needs brackets, as in [a, b]");
  if (!list.IsSequence()) return read_item(list);
  for (const auto& item : list) at(item, "", [&] { read_item(item); });
}

Reader collect(std::vector<Node>& items) {
  return [&items](const Node& list) { read_list(list, [&](const Node& item) { items.push_back(item); }); };
}

template <typename Number>
Number number(const Node& node, const std::string& expected, Number least, Number most) {
  const std::string& digits = text(node);
  Number value{};
  const auto [rest, error] =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), digits.data() + digits.size(), value);
  require(error == std::errc() && *rest == '\0' && value >= least && value <= most,
          "expected " + expected + ", not '" + digits + "'");
  return value;
}

bool flag(const Node& node) {
  return choose(text(node), {"true", "false", "yes", "no", "on", "off"}, "value") % 2 == 0;
}

Weights read_weights(const Node& node) {
  if (node.IsScalar()) {
    constexpr std::array<Weights, 3> kNamed{{{1, 0, 0}, {0, 0, 1}, {0.3, 0.3, 0.4}}};
    return kNamed[choose(text(node), {"asynchronous", "archival", "read_after_write"}, "weighting")];
  }
  const auto into = [](double& weight) {
    return [&weight](const Node& value) { weight = number(value, "a number from 0 up", 0.0, 1e100); };
  };
  Weights weights;
  read_map(
      node,
      {{"compress", into(weights.compress)}, {"decompress", into(weights.decompress)}, {"ratio", into(weights.ratio)}});
  require(weights != Weights{}, "at least one weight must be above 0");
  return weights;
}

// The engine checks the names, which this layer does not know.
std::string pinned_name(const Node& node) {
  const std::string name = canonical(text(node));
  return name == "auto" ? "" : name;
}

// They change what was inherited. Requirements come first, so that the other keys beat them.
Keys compression_keys(Compression& compression, uint32_t& hot_after_reads, const std::vector<Tier>& tiers) {
  const auto read_requirements = [&](const Node& list) {
    std::vector<Requirement> requirements;
    read_list(list, [&](const Node& item) { requirements.push_back(requirement_named(text(item))); });
    std::ranges::reverse(requirements);  // the first beats the rest
    for (const Requirement& requirement : requirements) {
      requirement.apply_to(compression, tiers.size());
      if (requirement.wants_hot_data) hot_after_reads = kUsualHotReads;
    }
  };
  const auto read_priority = [&](const Node& value) {
    compression.priority = parse_priority(text(value));
    compression.weights.reset();
  };
  const auto read_replicas = [&](const Node& value) {
    compression.replicas = number<uint32_t>(value, "a whole number from 1 to 5", 1, kMaxReplicas);
    compression.replicas_are_a_wish = false;
  };
  const auto read_replication = [&](const Node& value) {
    compression.replication = static_cast<Replication>(choose(text(value), {"sync", "async"}, "mode"));
  };
  const auto read_format = [&](const Node& value) {
    compression.format = static_cast<Format>(choose(text(value), {"auto", "hcompress", "gzip"}, "format"));
  };
  return {{"requirements", read_requirements},
          {"format", read_format},
          {"priority", read_priority},
          {"weights", [&](const Node& value) { compression.weights = read_weights(value); }},
          {"codec", [&](const Node& value) { compression.codec = pinned_name(value); }},
          {"transform", [&](const Node& value) { compression.transform = pinned_name(value); }},
          {"replicas", read_replicas},
          {"replication", read_replication}};
}

// Of a FileRule, or of the Config for the whole run.
template <typename Scope>
Keys file_keys(Scope& scope, const std::vector<Tier>& tiers) {
  Keys keys = compression_keys(scope.compression, scope.hot_after_reads, tiers);
  keys.emplace_back("sync", [&](const Node& value) {
    scope.sync = static_cast<Sync>(choose(text(value), {"flush", "close"}, "mode"));
  });
  keys.emplace_back("drain", [&](const Node& value) {
    scope.drain = static_cast<Drain>(choose(text(value), {"close", "background", "manual"}, "mode"));
  });
  keys.emplace_back("hot_data", [&](const Node& map) {
    const auto read_count = [&](const Node& value) {
      scope.hot_after_reads = number<uint32_t>(value, "a whole number from 0 (never) to 1000000", 0, 1'000'000);
    };
    read_map(map, {{"after_reads", read_count}});
  });
  return keys;
}

void add_tier(const Node& node, const std::string& origin, std::vector<Tier>& tiers) {
  Tier tier;
  tier.name = "tier" + std::to_string(tiers.size() + 1);
  std::optional<Server> server;
  const auto read_path = [&](const Node& value) {
    require(!value.IsScalar() || value.Scalar().find("://") == std::string::npos, "for a server, write url: instead");
    tier.path = expand_path(text(value), origin);
  };
  // Not through text(), whose errors quote the value.
  const auto read_url = [&](const Node& value) {
    require(value.IsScalar() && tier.path.empty(), "a tier has either one path or one url");
    server = parse_server(value.Scalar());
    server->prefix = "hcompress-" + std::to_string(geteuid());
    tier.shared = !server->is_on_this_host();
  };
  const auto read_prefix = [&](const Node& value) {
    if (!server) throw std::invalid_argument("it is for a tier with a url");
    server->prefix = expand(text(value));
    require(server->prefix.find(kRankPlaceholder) == std::string::npos, "the ranks share it: leave out {rank}");
  };
  read_map(node, {{"name", [&](const Node& value) { tier.name = text(value); }},
                  {"path", read_path},
                  {"url", read_url},
                  {"prefix", read_prefix},
                  {"capacity", [&](const Node& value) { tier.capacity = parse_size(text(value)); }},
                  {"bandwidth", [&](const Node& value) { tier.bandwidth = parse_bandwidth(text(value)); }},
                  {"latency", [&](const Node& value) { tier.latency = parse_duration(text(value)); }},
                  {"shared", [&](const Node& value) { tier.shared = flag(value); }}});
  const std::string subject = "the tier '" + tier.name + "' ";
  if (server) tier.path = register_server(*server);
  require(!tier.path.empty(), subject + "needs a path or a url");
  require(tier.capacity > 0, subject + "needs a capacity above 0, such as 4GiB");
  require(tier.name != "destination" && tier.name != "spill", subject + "needs another name: reports use that one");
  for (const Tier& other : tiers) {
    require(other.name != tier.name, subject + "is listed twice");
    require(other.path != tier.path, subject + "has the same path as '" + other.name + "'");
  }
  tiers.push_back(tier);
}

DatasetRule read_dataset_rule(const Node& node, const Compression& inherited, const std::vector<Tier>& tiers) {
  using Limits = std::numeric_limits<double>;
  DatasetRule rule{"", inherited};
  uint32_t hot_after_reads = 0;  // only whole files have it
  Keys keys = compression_keys(rule.compression, hot_after_reads, tiers);
  keys.emplace(keys.begin(), "match", [&](const Node& value) { rule.match = text(value); });
  keys.emplace_back("abs_error", [&](const Node& value) {
    rule.compression.abs_error = number(value, "a number above 0", Limits::denorm_min(), Limits::max());
  });
  keys.emplace_back("significant_bits", [&](const Node& value) {
    rule.compression.significant_bits = number(value, "a whole number from 1 to 52", 1, 52);
  });
  keys.emplace_back("fill_value", [&](const Node& list) {
    read_list(list, [&](const Node& item) {
      const std::string word = canonical(text(item));
      if (word == "nan" || word == ".nan") return;  // stays exact anyway
      rule.compression.fill_values.push_back(number(item, "a finite number", Limits::lowest(), Limits::max()));
    });
  });
  read_map(node, keys);
  require(!rule.match.empty(), "a rule needs 'match', a pattern for the paths of its datasets");
  return rule;
}

std::string file_pattern(const Node& node, const std::string& origin) {
  const std::string pattern = expand(text(node));
  require(pattern.find(kRankPlaceholder) == pattern.npos, "all ranks share one rule: write * for {rank}");
  if (pattern.starts_with("./") || pattern.starts_with("../")) {
    return std::filesystem::absolute(std::filesystem::path(origin).parent_path() / pattern).lexically_normal();
  }
  return std::filesystem::path(pattern.starts_with('/') ? pattern : "*/" + pattern).lexically_normal();
}

FileRule read_file_rule(const Node& node, const std::string& origin, const Config& config) {
  FileRule rule{"", config.compression, config.drain, config.sync, config.hot_after_reads, {}};
  Keys keys = file_keys(rule, config.tiers);
  keys.emplace(keys.begin(), "match", [&](const Node& value) { rule.match = file_pattern(value, origin); });
  read_map(node, keys);
  require(!rule.match.empty(), "a rule needs 'match', a pattern for the paths of its files");
  return rule;
}

void read_datasets(const Node& node, Datasets& datasets, std::vector<Node>& rules) {
  const auto into = [](std::vector<std::string>& patterns) {
    return [&patterns](const Node& list) {
      patterns.clear();
      read_list(list, [&](const Node& item) { patterns.push_back(text(item)); });
    };
  };
  read_map(node, {{"min_size", [&](const Node& value) { datasets.min_size = parse_size(text(value)); }},
                  {"include", into(datasets.include)},
                  {"exclude", into(datasets.exclude)},
                  {"rules", collect(rules)}});
}

void read_learning(const Node& node, const std::string& origin, Learning& learning) {
  const auto read_interval = [&](const Node& value) {
    learning.interval = number<uint32_t>(value, "a whole number from 1 to 100000", 1, 100'000);
  };
  const auto read_model = [&](const Node& value) {
    learning.model = expand_path(text(value), origin);
    require(learning.model.find(kRankPlaceholder) == std::string::npos, "all ranks share one model: leave out {rank}");
  };
  read_map(node, {{"enabled", [&](const Node& value) { learning.enabled = flag(value); }},
                  {"interval", read_interval},
                  {"model", read_model}});
}

void read_variables(const Keys& keys) {
  for (const std::string name : {"PRIORITY", "CODEC", "FORMAT", "DRAIN", "SYNC", "REPLICAS"}) {
    const std::string value = variable(("HCOMPRESS_" + name).c_str());
    try {
      if (!value.empty()) std::ranges::find(keys, canonical(name), &Keys::value_type::first)->second(Node(value));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("HCOMPRESS_" + name + ": " + error.what());
    }
  }
}

Node only_document(std::string yaml) try {
  // A lone CR ends a line in YAML, but not in yaml-cpp, where a first comment would hide the rest. UTF-16 has zeros.
  if (yaml.find('\n') == yaml.npos && yaml.find('\0') == yaml.npos) std::ranges::replace(yaml, '\r', '\n');
  std::vector<Node> found;
  std::ranges::remove_copy_if(YAML::LoadAll(yaml), std::back_inserter(found), &Node::IsNull);
  if (found.size() > 1) throw ErrorAtLine(found[1].Mark(), "a second YAML document starts here");
  return found.empty() ? Node() : found[0];
} catch (const YAML::Exception& error) {
  throw ErrorAtLine(error.mark,
                    "not valid YAML: " + error.msg +
                        " (use plain spaces, not tabs or no-break ones, and quote values that hold { or *)");
}

Config read_config(std::string_view yaml, const std::string& origin, bool with_variables) try {
  Config config;
  config.tiers = default_tiers();
  std::vector<Node> file_rules;
  std::vector<Node> dataset_rules;
  Keys keys = file_keys(config, config.tiers);
  // First, since a requirement counts them.
  keys.emplace(keys.begin(), "tiers", [&](const Node& list) {
    config.tiers.clear();
    config.has_default_tiers = false;
    read_list(list, [&](const Node& item) { add_tier(item, origin, config.tiers); });
  });
  keys.emplace_back("destination", [&](const Node& map) {
    read_map(map,
             {{"bandwidth", [&](const Node& value) { config.destination_bandwidth = parse_bandwidth(text(value)); }}});
  });
  keys.emplace_back("interleave", [&](const Node& value) { config.interleave = flag(value); });
  keys.emplace_back("recode_replicas", [&](const Node& value) { config.recode_replicas = flag(value); });
  keys.emplace_back("files", collect(file_rules));
  keys.emplace_back("datasets", [&](const Node& map) { read_datasets(map, config.datasets, dataset_rules); });
  keys.emplace_back("learning", [&](const Node& map) { read_learning(map, origin, config.learning); });
  if (const Node root = only_document(std::string(yaml)); !root.IsNull()) at(root, "", [&] { read_map(root, keys); });
  if (with_variables) read_variables(keys);

  // The rules inherit all of the above.
  for (const Node& node : file_rules)
    at(node, "", [&] { config.files.push_back(read_file_rule(node, origin, config)); });
  for (const Node& node : dataset_rules) {
    at(node, "", [&] { config.datasets.rules.push_back(read_dataset_rule(node, config.compression, config.tiers)); });
    for (FileRule& file : config.files) {
      file.dataset_rules.push_back(read_dataset_rule(node, file.compression, config.tiers));
    }
  }
  return config;
} catch (const ErrorAtLine& error) {
  throw std::invalid_argument(origin + ", line " + std::to_string(error.line) + ": " + error.what());
}

}  // namespace

Weights parse_weights(std::string_view text) {
  try {
    return read_weights(only_document(std::string(text)));
  } catch (const std::exception& error) {
    throw std::invalid_argument(std::string("weights: ") + error.what());
  }
}

Config parse(std::string_view yaml, const std::string& origin) { return read_config(yaml, origin, false); }

Config parse_with_variables(std::string_view yaml, const std::string& origin) {
  return read_config(yaml, origin, true);
}

}  // namespace hcompress::config
