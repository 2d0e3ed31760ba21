#include "config/servers.h"

#include <charconv>
#include <map>
#include <stdexcept>

#include "config/environment.h"
#include "config/fork.h"
#include "config/paths.h"

namespace hcompress::config {
namespace {

// Under fork_safe_mutex().
std::map<std::string, Server>& servers() {
  static auto& by_path = *new std::map<std::string, Server>;
  return by_path;
}

void require(bool holds, const char* cause) {
  if (!holds) throw std::invalid_argument(cause);
}

// Gives what is before the first separator, and leaves what is after it.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const size_t at = text.find(separator);
  const std::string_view head = text.substr(0, at);
  text = at == text.npos ? std::string_view() : text.substr(at + separator.size());
  return head;
}

int number_in(std::string_view digits, int least, int most, const char* cause) {
  int number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  require(error == std::errc() && end == digits.end() && number >= least && number <= most, cause);
  return number;
}

int database_in(std::string_view digits) { return number_in(digits, 0, INT32_MAX, "the database must be a number"); }

std::string expanded(std::string_view text) try {
  return text.empty() ? "" : expand(text);
} catch (const std::invalid_argument&) {
  throw std::invalid_argument("a variable or placeholder in it is not set; in a password, write a leading $ as %24");
}

// A variable stands for all of it, or else for nothing.
std::string credential(std::string_view text) {
  if (text.starts_with('$')) return expanded(text);
  std::string decoded;
  for (uint8_t byte = 0; !text.empty(); text.remove_prefix(1)) {
    const bool is_escape =
        text[0] == '%' && text.size() > 2 && std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr == &text[1] + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[0];
    if (is_escape) text.remove_prefix(2);
  }
  return decoded;
}

void read_address(std::string_view rest, Server& server) {
  std::string_view address = take_until(rest, "/");
  if (!rest.empty()) server.database = database_in(rest);
  const bool is_bracketed = address.starts_with('[');
  server.host = is_bracketed ? take_until(address, "]").substr(1) : take_until(address, ":");
  if (is_bracketed && address.starts_with(':')) address.remove_prefix(1);
  if (!address.empty()) server.port = number_in(address, 1, UINT16_MAX, "the port must be a number from 1 to 65535");
  require(!server.host.empty(), "it names no host");
}

}  // namespace

bool Server::is_on_this_host() const {
  return !socket.empty() || host == "localhost" || host == "::1" || host.starts_with("127.") || host == host_name();
}

Server parse_server(std::string_view url) {
  const std::string whole = url.starts_with('$') ? expanded(url) : std::string(url);
  std::string_view rest = whole;
  const std::string_view scheme = take_until(rest, "://");
  require(scheme != "rediss" && scheme != "valkeys",
          "TLS is not supported: use redis:// on a trusted network, or a tunnel");
  require(scheme == "redis" || scheme == "valkey" || scheme == "unix",
          "expected redis://HOST:PORT/DATABASE or unix:///PATH");
  Server server;
  if (const size_t at = rest.starts_with('/') ? rest.npos : rest.rfind('@'); at != rest.npos) {
    std::string_view credentials = rest.substr(0, at);
    if (credentials.find(':') != credentials.npos) server.user = credential(take_until(credentials, ":"));
    server.password = credential(credentials);
    rest.remove_prefix(at + 1);
  }
  const std::string place = expanded(take_until(rest, "?"));
  require(place.find(kRankPlaceholder) == place.npos, "the ranks of a host share one server: leave out {rank}");
  if (scheme == "unix") {
    require(place.starts_with('/'), "a socket needs its whole path, as in unix:///run/redis.sock");
    server.socket = place;
  } else {
    read_address(place, server);
  }
  while (!rest.empty()) {
    std::string_view value = take_until(rest, "&");
    const std::string_view key = take_until(value, "=");
    require(key == "db" || key == "password", "only db= and password= may follow the ?");
    key == "db" ? void(server.database = database_in(value)) : void(server.password = credential(value));
  }
  for (const char* name : {"HCOMPRESS_REDIS_PASSWORD", "REDISCLI_AUTH"}) {
    if (server.password.empty()) server.password = variable(name);
  }
  return server;
}

std::string register_server(const Server& server) {
  const std::string database = std::to_string(server.database);
  const std::string host = server.host.find(':') == std::string::npos ? server.host : "[" + server.host + "]";
  std::string path = server.socket.empty() ? "redis://" + host + ":" + std::to_string(server.port) + "/" + database
                                           : "unix://" + server.socket + "?db=" + database;
  path += "#" + server.prefix;
  const std::scoped_lock lock(fork_safe_mutex());
  servers()[path] = server;
  return path;
}

bool is_server_path(std::string_view path) { return path.starts_with("redis://") || path.starts_with("unix://"); }

std::optional<Server> server_at(const std::string& path) {
  const std::scoped_lock lock(fork_safe_mutex());
  const auto found = servers().find(path);
  return found == servers().end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hcompress::config
