// From YAML to a Config, with a line number on every refusal.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <stdexcept>

#include "config/config.h"
#include "config/default_tiers.h"
#include "config/paths.h"
#include "config/units.h"
#include "config/words.h"

namespace hcompress::config {
namespace {

using Node = YAML::Node;
using Reader = std::function<void(const Node&)>;
using Keys = std::vector<std::pair<std::string_view, Reader>>;

// Not a std::invalid_argument, so that the innermost place is the one reported.
struct Refusal : std::runtime_error {
  Refusal(const YAML::Mark& mark, const std::string& cause) : std::runtime_error(cause), line(mark.line + 1) {}
  int line;
};

void require(bool holds, const std::string& cause) {
  if (!holds) throw std::invalid_argument(cause);
}

void at(const Node& place, const std::string& prefix, const std::function<void()>& body) {
  try {
    body();
  } catch (const std::invalid_argument& error) {
    throw Refusal(place.Mark(), prefix + error.what());
  }
}

const std::string& text(const Node& node) {
  require(node.IsScalar(), "expected a single value");
  return node.Scalar();
}

// Calls the readers in the order of `keys`, whatever the order in the file. A key without a value counts as omitted.
void read_map(const Node& map, const Keys& keys) {
  Words names;
  for (const auto& key : keys) names.push_back(key.first);
  require(map.IsMap(), "expected keys with values, as in '" + std::string(names[0]) + ": ...'");
  std::vector<std::optional<std::pair<Node, Node>>> entries(keys.size());
  for (const auto& entry : map) {
    at(entry.first, "", [&] {
      const std::string& key = text(entry.first);
      require(key.find(':') == key.npos, "'" + key + "' needs a space after its colon");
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
  if (!list.IsSequence()) return read_item(list);
  for (const auto& item : list) at(item, "", [&] { read_item(item); });
}

template <typename Number>
Number number(const Node& node, const std::string& expected, Number least, Number most) {
  const std::string& digits = text(node);
  Number value{};
  const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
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

Keys compression_keys(Compression& compression) {
  const auto read_priority = [&](const Node& value) {
    compression.priority = parse_priority(text(value));
    compression.weights.reset();
  };
  return {{"priority", read_priority},
          {"weights", [&](const Node& value) { compression.weights = read_weights(value); }},
          {"codec", [&](const Node& value) { compression.codec = pinned_name(value); }},
          {"transform", [&](const Node& value) { compression.transform = pinned_name(value); }}};
}

void add_tier(const Node& node, const std::string& origin, std::vector<Tier>& tiers) {
  Tier tier;
  tier.name = "tier" + std::to_string(tiers.size() + 1);
  read_map(node, {{"name", [&](const Node& value) { tier.name = text(value); }},
                  {"path", [&](const Node& value) { tier.path = expand_path(text(value), origin); }},
                  {"capacity", [&](const Node& value) { tier.capacity = parse_size(text(value)); }},
                  {"bandwidth", [&](const Node& value) { tier.bandwidth = parse_bandwidth(text(value)); }},
                  {"latency", [&](const Node& value) { tier.latency = parse_duration(text(value)); }},
                  {"shared", [&](const Node& value) { tier.shared = flag(value); }}});
  const std::string subject = "the tier '" + tier.name + "' ";
  require(!tier.path.empty(), subject + "needs a path");
  require(tier.capacity > 0, subject + "needs a capacity above 0, such as 4GiB");
  require(tier.name != "destination" && tier.name != "spill", subject + "needs another name: reports use that one");
  for (const Tier& other : tiers) {
    require(other.name != tier.name, subject + "is listed twice");
    require(other.path != tier.path, subject + "has the same path as '" + other.name + "'");
  }
  tiers.push_back(tier);
}

void add_rule(const Node& node, Config& config) {
  DatasetRule rule{"", config.compression};
  Keys keys = compression_keys(rule.compression);
  keys.emplace(keys.begin(), "match", [&](const Node& value) { rule.match = text(value); });
  read_map(node, keys);
  require(!rule.match.empty(), "a rule needs 'match', a pattern for the paths of its datasets");
  config.datasets.rules.push_back(rule);
}

void read_datasets(const Node& node, Config& config) {
  const auto into = [](std::vector<std::string>& patterns) {
    return [&patterns](const Node& list) {
      patterns.clear();
      read_list(list, [&](const Node& item) { patterns.push_back(text(item)); });
    };
  };
  read_map(node,
           {{"min_size", [&](const Node& value) { config.datasets.min_size = parse_size(text(value)); }},
            {"include", into(config.datasets.include)},
            {"exclude", into(config.datasets.exclude)},
            {"rules", [&](const Node& list) { read_list(list, [&](const Node& item) { add_rule(item, config); }); }}});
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

Config read_config(const Node& root, const std::string& origin) {
  Config config;
  bool has_tiers = false;
  Keys keys = compression_keys(config.compression);
  keys.emplace_back("tiers", [&](const Node& list) {
    has_tiers = true;
    read_list(list, [&](const Node& item) { add_tier(item, origin, config.tiers); });
  });
  keys.emplace_back("destination", [&](const Node& map) {
    read_map(map,
             {{"bandwidth", [&](const Node& value) { config.destination_bandwidth = parse_bandwidth(text(value)); }}});
  });
  keys.emplace_back("drain", [&](const Node& value) {
    config.drain = static_cast<Drain>(choose(text(value), {"close", "background", "manual"}, "mode"));
  });
  keys.emplace_back("replicas", [&](const Node& value) {
    config.replicas = number<uint32_t>(value, "a whole number from 1 to 5", 1, 5);
  });
  keys.emplace_back("replication", [&](const Node& value) {
    config.replication = static_cast<Replication>(choose(text(value), {"sync", "async"}, "mode"));
  });
  keys.emplace_back("datasets", [&](const Node& map) { read_datasets(map, config); });
  keys.emplace_back("learning", [&](const Node& map) { read_learning(map, origin, config.learning); });
  if (!root.IsNull()) at(root, "", [&] { read_map(root, keys); });
  if (!has_tiers) config.tiers = default_tiers();
  return config;
}

// yaml-cpp takes a lone carriage return for a letter, and so a file with old Mac line ends for one long line.
std::string with_line_feeds(std::string_view yaml) {
  std::string result(yaml);
  if (result.find('\n') == result.npos) std::ranges::replace(result, '\r', '\n');
  return result;
}

Node only_document(std::string_view yaml) {
  try {
    std::vector<Node> found;
    for (const Node& document : YAML::LoadAll(with_line_feeds(yaml))) {
      if (!document.IsNull()) found.push_back(document);
    }
    if (found.size() > 1) throw Refusal(found[1].Mark(), "a second YAML document starts here");
    return found.empty() ? Node() : found[0];
  } catch (const YAML::Exception& error) {
    throw Refusal(error.mark,
                  "not valid YAML: " + error.msg + " (indent with spaces, and quote values that hold { or *)");
  }
}

}  // namespace

Weights parse_weights(std::string_view text) {
  try {
    return read_weights(only_document(text));
  } catch (const std::exception& error) {
    throw std::invalid_argument(std::string("weights: ") + error.what());
  }
}

Config parse(std::string_view yaml, const std::string& origin) {
  try {
    return read_config(only_document(yaml), origin);
  } catch (const Refusal& refusal) {
    throw std::invalid_argument(origin + ", line " + std::to_string(refusal.line) + ": " + refusal.what());
  }
}

}  // namespace hcompress::config
