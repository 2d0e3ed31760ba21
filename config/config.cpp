#include "config/config.h"

#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "config/paths.h"
#include "config/schema.h"
#include "config/units.h"
#include "config/words.h"

namespace hcompress::config {
namespace {

constexpr size_t kMaxFileSize = size_t{1} << 20;

bool matches(const std::string& pattern, std::string_view path) {
  if (path.starts_with('/')) path.remove_prefix(1);
  const std::string rooted = "/" + std::string(path);
  return fnmatch(pattern.c_str(), rooted.c_str(), 0) == 0 || fnmatch(pattern.c_str(), rooted.c_str() + 1, 0) == 0;
}

std::string read_text(const std::string& path) {
  const auto refuse = [&](const std::string& cause) {
    throw std::invalid_argument("cannot read the configuration " + path + ": " + cause);
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refuse(std::generic_category().message(errno));
  std::string text;
  for (char block[4096]; text.size() <= kMaxFileSize;) {
    const size_t count = std::fread(block, 1, sizeof block, file.get());
    if (std::ferror(file.get()) != 0) refuse(std::generic_category().message(errno));
    text.append(block, count);
    if (count < sizeof block) return text;
  }
  refuse("it is larger than " + format_size(kMaxFileSize));
  return {};
}

}  // namespace

Priority parse_priority(std::string_view text) {
  return static_cast<Priority>(choose(text, {"balanced", "fast", "archive"}, "priority"));
}

std::string Tier::directory(int rank) const {
  std::string result = path;
  for (size_t at = result.find(kRankPlaceholder); at != result.npos; at = result.find(kRankPlaceholder)) {
    result.replace(at, kRankPlaceholder.size(), std::to_string(rank));
  }
  return result;
}

std::optional<std::string> Datasets::reason_to_skip(std::string_view path, uint64_t size) const {
  const auto matches_path = [&](const std::string& pattern) { return matches(pattern, path); };
  if (const auto pattern = std::ranges::find_if(exclude, matches_path); pattern != exclude.end()) {
    return "it matches '" + *pattern + "' in datasets.exclude";
  }
  if (std::ranges::none_of(include, matches_path)) return "it matches nothing in datasets.include";
  if (size < min_size) return "its " + format_size(size) + " are below datasets.min_size, " + format_size(min_size);
  return std::nullopt;
}

Compression Overrides::applied_to(Compression above) const {
  above.priority = priority.value_or(above.priority);
  if (priority || weights) above.weights = weights;
  above.codec = codec.value_or(above.codec);
  above.transform = transform.value_or(above.transform);
  above.abs_error = abs_error;
  above.significant_bits = significant_bits;
  above.fill_values = fill_values;
  above.replicas = replicas.value_or(above.replicas);
  if (replicas) above.replicas_are_a_wish = replicas_are_a_wish;
  above.replication = replication.value_or(above.replication);
  return above;
}

Config Config::for_file(std::string_view absolute_path) const {
  Config result = *this;
  result.files.clear();
  const auto file = std::ranges::find_if(files, [&](const auto& rule) { return matches(rule.match, absolute_path); });
  if (file == files.end()) return result;
  result.compression = file->compression;
  result.drain = file->drain;
  result.hot_after_reads = file->hot_after_reads;
  for (DatasetRule& rule : result.datasets.rules) rule.compression = rule.overrides.applied_to(result.compression);
  return result;
}

const Compression& Config::compression_for(std::string_view dataset_path) const {
  for (const DatasetRule& rule : datasets.rules) {
    if (matches(rule.match, dataset_path)) return rule.compression;
  }
  return compression;
}

Config load(const std::string& path) {
  const char* from_environment = std::getenv("HCOMPRESS_CONFIG");
  const std::string file = path.empty() && from_environment != nullptr ? from_environment : path;
  return parse_with_variables(file.empty() ? "" : read_text(file), file);
}

}  // namespace hcompress::config
