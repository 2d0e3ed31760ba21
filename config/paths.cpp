#include "config/paths.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <stdexcept>

#include "config/environment.h"
#include "config/words.h"

namespace hcompress::config {
namespace {

// A field of the account of `user`, or of ours if that is empty. Empty if there is no such account.
std::string account_field(const std::string& user, char* passwd::* field) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  const int error = user.empty() ? getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found)
                                 : getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  return error == 0 && found != nullptr ? entry.*field : "";
}

std::string required_variable(const std::string& name) {
  std::string value = variable(name.c_str());
  // Containers and batch systems often leave these two unset.
  if (value.empty() && name == "USER") value = account_field("", &passwd::pw_name);
  if (value.empty() && name == "HOME") value = account_field("", &passwd::pw_dir);
  if (value.empty()) throw std::invalid_argument("the environment variable " + name + " is not set");
  return value;
}

std::string_view take(std::string_view& text, size_t count) {
  const std::string_view head = text.substr(0, count);
  text.remove_prefix(head.size());
  return head;
}

std::string take_braced(std::string_view& text) {
  const size_t close = text.find('}');
  if (close == text.npos) throw std::invalid_argument("a { has no }");
  return std::string(take(text, close + 1).substr(1, close - 1));
}

std::string take_home(std::string_view& text) {
  const std::string user(take(text, text.find('/')).substr(1));
  std::string home = user.empty() ? required_variable("HOME") : account_field(user, &passwd::pw_dir);
  if (home.empty()) throw std::invalid_argument("there is no user named " + user);
  return home;
}

std::string take_variable(std::string_view& text) {
  constexpr std::string_view kNameLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  text.remove_prefix(1);
  if (text.starts_with('{')) return required_variable(take_braced(text));
  const std::string name(take(text, text.find_first_not_of(kNameLetters)));
  return name.empty() ? "$" : required_variable(name);
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

std::string expand(std::string_view path) {
  if (path.empty()) throw std::invalid_argument("it is empty");
  std::string expanded = path.starts_with('~') ? take_home(path) : "";
  while (!path.empty()) {
    if (path.starts_with('$')) {
      expanded += take_variable(path);
    } else if (path.starts_with('{')) {
      const bool is_host = choose(take_braced(path), {"host", "rank"}, "placeholder") == 0;
      expanded += is_host ? host_name() : std::string(kRankPlaceholder);
    } else {
      expanded += take(path, path.find_first_of("${"));
    }
  }
  return expanded;
}

std::string expand_path(std::string_view path, const std::string& origin) {
  namespace fs = std::filesystem;
  fs::path result = fs::absolute(fs::path(origin).parent_path() / expand(path));
  // Through a link, ".." is not the lexical parent.
  if (std::ranges::find(result, fs::path("..")) == result.end()) result = result.lexically_normal();
  return result.has_filename() ? result : result.parent_path();
}

}  // namespace hcompress::config
