// The Redis or Valkey servers that tiers name. A tier's `path` stands for its server wherever a directory would, also
// in messages, and so has no password. That is kept here alone.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hcompress::config {

struct Server {
  std::string host;  // or else:
  std::string socket;
  int port = 6379;
  int database = 0;
  std::string user;
  std::string password;
  std::string prefix;  // of all keys

  bool is_on_this_host() const;
};

// Throws std::invalid_argument with a cause that quotes no part of the URL. Without a password there, it takes that
// of HCOMPRESS_REDIS_PASSWORD or REDISCLI_AUTH.
Server parse_server(std::string_view url);
// Gives the path that stands for it from now on.
std::string register_server(const Server& server);

bool is_server_path(std::string_view path);
std::optional<Server> server_at(const std::string& path);

}  // namespace hcompress::config
