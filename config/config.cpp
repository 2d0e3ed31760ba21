#include "config/config.h"

#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "config/environment.h"
#include "config/paths.h"
#include "config/schema.h"
#include "config/servers.h"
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
  const std::string failure = "cannot read the configuration " + path + ": ";
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char letter = 0; text.size() <= kMaxFileSize && file.get(letter);) text += letter;
  if (file) throw std::invalid_argument(failure + "it is larger than " + format_size(kMaxFileSize));
  if (!file.eof()) throw std::invalid_argument(failure + std::generic_category().message(errno));
  return text;
}

}  // namespace

Priority parse_priority(std::string_view text) {
  return static_cast<Priority>(choose(text, {"balanced", "fast", "archive"}, "priority"));
}

bool Tier::is_server() const { return is_server_path(path); }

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

Config Config::for_file(std::string_view absolute_path) const {
  Config result = *this;
  result.files.clear();
  const auto file = std::ranges::find_if(files, [&](const auto& rule) { return matches(rule.match, absolute_path); });
  if (file == files.end()) return result;
  result.compression = file->compression;
  result.drain = file->drain;
  result.sync = file->sync;
  result.hot_after_reads = file->hot_after_reads;
  result.datasets.rules = file->dataset_rules;
  return result;
}

const Compression& Config::compression_for(std::string_view dataset_path) const {
  for (const DatasetRule& rule : datasets.rules) {
    if (matches(rule.match, dataset_path)) return rule.compression;
  }
  return compression;
}

Config load(const std::string& path) {
  const std::string file = path.empty() ? variable("HCOMPRESS_CONFIG") : path;
  return parse_with_variables(file.empty() ? "" : read_text(file), file);
}

}  // namespace hcompress::config
