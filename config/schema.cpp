#include "config/schema.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <limits>
#include <span>
#include <sstream>
#include <stdexcept>

#include "config/default_tiers.h"
#include "config/paths.h"
#include "config/requirements.h"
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

bool is_quoted(const Node& node) { return node.Tag() == "!"; }

const std::string& text(const Node& node) {
  require(node.IsScalar(), "expected a single value");
  const std::string& value = node.Scalar();
  // As part of a path or a pattern they would go unnoticed.
  const bool curly = value.starts_with("\u201c") || value.starts_with("\u2018") || value.starts_with("\u201e");
  require(!curly || is_quoted(node), value + " has typographic quotes: write \" or '");
  return value;
}

bool is_among(std::string_view word, std::span<const std::string_view> names) {
  return std::ranges::find(names, canonical(word)) != names.end();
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

// What the whole run, a file rule or a dataset rule says.
struct Level {
  Overrides overrides;
  std::optional<Drain> drain;
  std::optional<uint32_t> hot_after_reads;
  std::vector<const Requirement*> requirements;

  void meet_requirements(size_t tier_count) {
    for (const Requirement* requirement : requirements) {
      requirement->complete(overrides, tier_count);
      if (requirement->wants_hot_data && !hot_after_reads) hot_after_reads = kUsualHotReads;
    }
  }
};

Keys common_keys(Level& level) {
  Overrides& overrides = level.overrides;
  const auto read_replicas = [&](const Node& value) {
    overrides.replicas = number<uint32_t>(value, "a whole number from 1 to 5", 1, kMaxReplicas);
  };
  const auto read_replication = [&](const Node& value) {
    overrides.replication = static_cast<Replication>(choose(text(value), {"sync", "async"}, "mode"));
  };
  const auto read_requirements = [&](const Node& list) {
    read_list(list, [&](const Node& item) { level.requirements.push_back(&requirement_named(text(item))); });
  };
  return {{"priority", [&](const Node& value) { overrides.priority = parse_priority(text(value)); }},
          {"weights", [&](const Node& value) { overrides.weights = read_weights(value); }},
          {"codec", [&](const Node& value) { overrides.codec = pinned_name(value); }},
          {"transform", [&](const Node& value) { overrides.transform = pinned_name(value); }},
          {"replicas", read_replicas},
          {"replication", read_replication},
          {"requirements", read_requirements}};
}

Keys dataset_keys(Level& level) {
  using Limits = std::numeric_limits<double>;
  Keys keys = common_keys(level);
  keys.emplace_back("abs_error", [&](const Node& value) {
    level.overrides.abs_error = number(value, "a number above 0", Limits::denorm_min(), Limits::max());
  });
  keys.emplace_back("significant_bits", [&](const Node& value) {
    level.overrides.significant_bits = number(value, "a whole number from 1 to 52", 1, 52);
  });
  keys.emplace_back("fill_value", [&](const Node& list) {
    read_list(list, [&](const Node& item) {
      const std::string word = canonical(text(item));
      if (word == "nan" || word == ".nan") return;  // stays exact anyway
      level.overrides.fill_values.push_back(number(item, "a finite number", Limits::lowest(), Limits::max()));
    });
  });
  return keys;
}

// For the whole run too.
Keys file_keys(Level& level) {
  Keys keys = common_keys(level);
  keys.emplace_back("drain", [&](const Node& value) {
    level.drain = static_cast<Drain>(choose(text(value), {"close", "background", "manual"}, "mode"));
  });
  keys.emplace_back("hot_data", [&](const Node& map) {
    const auto read_count = [&](const Node& value) {
      level.hot_after_reads = number<uint32_t>(value, "a whole number from 0 (never) to 1000000", 0, 1'000'000);
    };
    read_map(map, {{"after_reads", read_count}});
  });
  return keys;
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

void add_dataset_rule(const Node& node, Config& config) {
  std::string match;
  Level level;
  Keys keys = dataset_keys(level);
  keys.emplace(keys.begin(), "match", [&](const Node& value) { match = text(value); });
  read_map(node, keys);
  require(!match.empty(), "a rule needs 'match', a pattern for the paths of its datasets");
  level.meet_requirements(config.tiers.size());
  config.datasets.rules.push_back({match, level.overrides, level.overrides.applied_to(config.compression)});
}

std::string file_pattern(const Node& node, const std::string& origin) {
  const std::string pattern = expand(text(node));
  require(pattern.find(kRankPlaceholder) == pattern.npos, "all ranks share one rule: write * for {rank}");
  if (pattern.starts_with("./") || pattern.starts_with("../")) {
    return std::filesystem::absolute(std::filesystem::path(origin).parent_path() / pattern).lexically_normal();
  }
  return std::filesystem::path(pattern.starts_with('/') ? pattern : "*/" + pattern).lexically_normal();
}

void add_file_rule(const Node& node, const std::string& origin, Config& config) {
  std::string match;
  Level level;
  Keys keys = file_keys(level);
  keys.emplace(keys.begin(), "match", [&](const Node& value) { match = file_pattern(value, origin); });
  read_map(node, keys);
  require(!match.empty(), "a rule needs 'match', a pattern for the paths of its files");
  level.meet_requirements(config.tiers.size());
  config.files.push_back({match, level.overrides.applied_to(config.compression), level.drain.value_or(config.drain),
                          level.hot_after_reads.value_or(config.hot_after_reads)});
}

void read_datasets(const Node& node, Config& config) {
  const auto into = [](std::vector<std::string>& patterns) {
    return [&patterns](const Node& list) {
      patterns.clear();
      read_list(list, [&](const Node& item) { patterns.push_back(text(item)); });
    };
  };
  read_map(node, {{"min_size", [&](const Node& value) { config.datasets.min_size = parse_size(text(value)); }},
                  {"include", into(config.datasets.include)},
                  {"exclude", into(config.datasets.exclude)},
                  {"rules", [&](const Node& list) {
                     read_list(list, [&](const Node& item) { add_dataset_rule(item, config); });
                   }}});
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

void read_variables(Level& level) {
  constexpr std::array<std::pair<const char*, std::string_view>, 4> kVariables{{{"HCOMPRESS_PRIORITY", "priority"},
                                                                                {"HCOMPRESS_CODEC", "codec"},
                                                                                {"HCOMPRESS_DRAIN", "drain"},
                                                                                {"HCOMPRESS_REPLICAS", "replicas"}}};
  const Keys keys = file_keys(level);
  for (const auto& [variable, key] : kVariables) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    if (key == "priority") level.overrides.weights.reset();
    try {
      std::ranges::find(keys, key, &Keys::value_type::first)->second(Node(value));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(std::string(variable) + ": " + error.what());
    }
  }
}

enum class Variables : uint8_t { ignore, obey };

Config read_config(const Node& root, const std::string& origin, Variables variables) {
  Config config;
  Level level;
  bool has_tiers = false;
  // The rules build on the tiers and on the whole run's settings, so they are read last.
  std::vector<std::function<void()>> rule_readers;
  const auto last = [&](const std::string& name, const Reader& read) {
    return [&rule_readers, name, read](const Node& value) {
      rule_readers.emplace_back([=] { at(value, name + ": ", [&] { read(value); }); });
    };
  };
  Keys keys = file_keys(level);
  keys.emplace_back("tiers", [&](const Node& list) {
    has_tiers = true;
    read_list(list, [&](const Node& item) { add_tier(item, origin, config.tiers); });
  });
  keys.emplace_back("destination", [&](const Node& map) {
    read_map(map,
             {{"bandwidth", [&](const Node& value) { config.destination_bandwidth = parse_bandwidth(text(value)); }}});
  });
  keys.emplace_back("files", last("files", [&](const Node& list) {
                      read_list(list, [&](const Node& item) { add_file_rule(item, origin, config); });
                    }));
  keys.emplace_back("datasets", last("datasets", [&](const Node& map) { read_datasets(map, config); }));
  keys.emplace_back("learning", [&](const Node& map) { read_learning(map, origin, config.learning); });
  if (!root.IsNull()) at(root, "", [&] { read_map(root, keys); });

  if (variables == Variables::obey) read_variables(level);
  if (!has_tiers) config.tiers = default_tiers();
  level.meet_requirements(config.tiers.size());
  config.compression = level.overrides.applied_to({});
  config.drain = level.drain.value_or(Drain::close);
  config.hot_after_reads = level.hot_after_reads.value_or(0);
  for (const auto& read : rule_readers) read();
  return config;
}

// yaml-cpp takes a lone carriage return for a letter, and so a file with old Mac line ends for one long line. It does
// the same with the no-break spaces of text pasted from a web page; those inside a word stay.
std::string with_plain_blanks(std::string_view yaml) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  std::string result(yaml);
  if (result.find('\0') != result.npos) return result;  // UTF-16, which yaml-cpp decodes
  if (result.find('\n') == result.npos) std::ranges::replace(result, '\r', '\n');
  for (size_t at = result.find(kNoBreakSpace); at != result.npos; at = result.find(kNoBreakSpace, at + 1)) {
    if (at == 0 || std::string_view("\n :,-[{").find(result[at - 1]) != result.npos) {
      result.replace(at, kNoBreakSpace.size(), " ");
    }
  }
  return result;
}

// yaml-cpp's own messages seldom name the cause.
Refusal explain(const YAML::Exception& error, const std::string& yaml) {
  std::istringstream lines(yaml);
  YAML::Mark place;
  for (std::string line; place.line <= error.mark.line && std::getline(lines, line); ++place.line) {
    if (line.starts_with("```")) return {place, "remove this line of Markdown, which is not YAML"};
    const size_t first = line.find_first_not_of(" \t\r");
    if (first != line.npos && line.find('\t') < first)
      return {place, "YAML is indented with spaces, and this is a tab"};
  }
  return {error.mark, "not valid YAML: " + error.msg + " (check the indentation, and quote values that hold { or *)"};
}

Node only_document(std::string_view yaml) {
  const std::string plain = with_plain_blanks(yaml);
  try {
    std::vector<Node> found;
    for (const Node& document : YAML::LoadAll(plain)) {
      if (!document.IsNull()) found.push_back(document);
    }
    if (found.size() > 1) throw Refusal(found[1].Mark(), "a second YAML document starts here");
    return found.empty() ? Node() : found[0];
  } catch (const YAML::Exception& error) {
    throw explain(error, plain);
  }
}

Config read_text(std::string_view yaml, const std::string& origin, Variables variables) {
  try {
    return read_config(only_document(yaml), origin, variables);
  } catch (const Refusal& refusal) {
    throw std::invalid_argument(origin + ", line " + std::to_string(refusal.line) + ": " + refusal.what());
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

Config parse(std::string_view yaml, const std::string& origin) { return read_text(yaml, origin, Variables::ignore); }

Config parse_with_variables(std::string_view yaml, const std::string& origin) {
  return read_text(yaml, origin, Variables::obey);
}

}  // namespace hcompress::config
