// One process's connections to one Redis or Valkey server.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <system_error>
#include <vector>

#include "codecs/base/bytes.h"
#include "config/servers.h"

struct redisContext;
struct redisReply;

namespace hcompress::tiers {

class RedisReply {
 public:
  explicit RedisReply(std::shared_ptr<const redisReply> reply) : reply_(std::move(reply)) {}

  bool is_nil() const;
  // Also of a string of digits.
  int64_t number() const;
  std::string_view text() const;
  // Of an array.
  size_t size() const;
  RedisReply operator[](size_t index) const;

 private:
  std::shared_ptr<const redisReply> reply_;
};

struct RedisCommand {
  std::vector<std::string> words;
  ByteView last_word{};  // not copied; left out if it is empty
};

// Any thread may call it. All throw std::system_error, never with a code that says that a file is absent.
class RedisClient {
 public:
  // That of this process, for the path of a tier.
  static RedisClient& at(const std::string& path);

  RedisClient(std::string path, config::Server server);
  ~RedisClient();

  const std::string& prefix() const { return server_.prefix; }
  // Sends them all before it reads a reply. They must bear repeating, since a connection may have been closed while
  // it was idle.
  std::vector<RedisReply> run(const std::vector<RedisCommand>& commands);
  // From then on, the channel has a subscriber for as long as this process lives and can reach the server.
  void announce_presence();
  const std::string& channel() const { return channel_; }

 private:
  struct Disconnect {
    void operator()(redisContext* context) const;
  };
  using Connection = std::unique_ptr<redisContext, Disconnect>;
  using Clock = std::chrono::steady_clock;

  Connection connect();
  std::vector<RedisReply> exchange(redisContext& connection, const std::vector<RedisCommand>& commands) const;
  std::system_error failure(int code, std::string_view cause) const;
  std::system_error failure_of(const redisContext& connection) const;

  const std::string path_;
  const config::Server server_;
  const std::string channel_;
  std::mutex mutex_;
  std::vector<Connection> idle_;
  Clock::time_point retry_at_;
  std::mutex subscribing_;
  Connection subscriber_;
};

}  // namespace hcompress::tiers
