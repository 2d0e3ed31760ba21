#include "tiers/redis/client.h"

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <poll.h>

#include <charconv>
#include <csignal>
#include <map>
#include <random>

#include "config/fork.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

constexpr timeval kConnectTimeout{2, 0};
constexpr timeval kSilenceTimeout{5, 0};
// A server that kept us waiting is left alone for this many times as long.
constexpr int kPauseFactor = 10;

// Writing to a closed socket would end the program.
class WithoutSigpipe {
 public:
  WithoutSigpipe() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signal_, &saved_);
  }
  WithoutSigpipe(const WithoutSigpipe&) = delete;
  WithoutSigpipe& operator=(const WithoutSigpipe&) = delete;
  ~WithoutSigpipe() {
    if (sigismember(&saved_, SIGPIPE) == 1) return;
    constexpr timespec kNoWait{};
    if (std::uncaught_exceptions() > 0) sigtimedwait(&signal_, nullptr, &kNoWait);
    pthread_sigmask(SIG_SETMASK, &saved_, nullptr);
  }

 private:
  sigset_t signal_{};
  sigset_t saved_{};
};

struct Clients {
  std::mutex mutex;
  std::map<std::tuple<std::string, std::string, std::string>, RedisClient> by_path_and_login;
};

// Also within the reply to a transaction.
const redisReply* error_in(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_ERROR) return &reply;
  const std::span parts(reply.element, reply.elements);
  const auto failed = std::ranges::find(parts, REDIS_REPLY_ERROR, &redisReply::type);
  return failed == parts.end() ? nullptr : *failed;
}

std::string random_channel(const std::string& prefix) {
  std::random_device source;
  return prefix + ":alive:" + std::to_string(source()) + "-" + std::to_string(source());
}

}  // namespace

bool RedisReply::is_nil() const { return reply_->type == REDIS_REPLY_NIL; }

int64_t RedisReply::number() const {
  int64_t number = reply_->integer;
  std::from_chars(text().begin(), text().end(), number);
  return number;
}

std::string_view RedisReply::text() const { return {reply_->str, reply_->len}; }

size_t RedisReply::size() const { return reply_->elements; }

RedisReply RedisReply::operator[](size_t index) const {
  if (index >= size()) throw std::system_error(EPROTO, std::generic_category(), "a Redis server's reply is too short");
  return RedisReply({reply_, reply_->element[index]});
}

RedisClient& RedisClient::at(const std::string& path) {
  const std::optional<config::Server> server = config::server_at(path);
  if (!server) throw std::system_error(EINVAL, std::generic_category(), "no tier has the server " + path);
  auto& clients = config::process_wide<Clients>();
  const std::scoped_lock lock(clients.mutex);
  return clients.by_path_and_login.try_emplace({path, server->user, server->password}, path, *server).first->second;
}

RedisClient::RedisClient(std::string path, config::Server server)
    : path_(std::move(path)), server_(std::move(server)), channel_(random_channel(server_.prefix)) {}

RedisClient::~RedisClient() = default;

void RedisClient::Disconnect::operator()(redisContext* context) const { redisFree(context); }

std::system_error RedisClient::failure(int code, std::string_view cause) const {
  // A server may quote a command that it does not know.
  const bool is_secret = !server_.password.empty() && cause.find(server_.password) != cause.npos;
  return {code, std::generic_category(), path_ + ": " + std::string(is_secret ? "the server refuses" : cause)};
}

std::system_error RedisClient::failure_of(const redisContext& connection) const {
  const bool has_waited = connection.err == REDIS_ERR_TIMEOUT || (connection.err == REDIS_ERR_IO && errno == EAGAIN);
  return failure(has_waited ? ETIMEDOUT : ENOTCONN, has_waited ? "the server does not answer" : connection.errstr);
}

RedisClient::Connection RedisClient::connect() {
  redisOptions options{};
  if (server_.socket.empty()) {
    REDIS_OPTIONS_SET_TCP(&options, server_.host.c_str(), server_.port);
  } else {
    REDIS_OPTIONS_SET_UNIX(&options, server_.socket.c_str());
  }
  options.connect_timeout = &kConnectTimeout;
  options.command_timeout = &kSilenceTimeout;
  Connection connection(redisConnectWithOptions(&options));
  if (!connection) throw std::bad_alloc();
  if (connection->err != 0 || fcntl(connection->fd, F_SETFD, FD_CLOEXEC) != 0) throw failure_of(*connection);
  std::vector<RedisCommand> greeting;
  if (!server_.password.empty())
    greeting.push_back({{"AUTH", server_.user.empty() ? "default" : server_.user, server_.password}});
  if (server_.database != 0) greeting.push_back({{"SELECT", std::to_string(server_.database)}});
  exchange(*connection, greeting);
  return connection;
}

std::vector<RedisReply> RedisClient::exchange(redisContext& connection,
                                              const std::vector<RedisCommand>& commands) const {
  const WithoutSigpipe guard;
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
  for (const auto& [words, last_word] : commands) {
    starts.clear();
    sizes.clear();
    for (const std::string& word : words) starts.push_back(word.data()), sizes.push_back(word.size());
    if (!last_word.empty())
      starts.push_back(reinterpret_cast<const char*>(last_word.data())), sizes.push_back(last_word.size());
    if (redisAppendCommandArgv(&connection, static_cast<int>(starts.size()), starts.data(), sizes.data()) != REDIS_OK)
      throw std::bad_alloc();
  }
  // hiredis itself takes a write that has timed out for one to try again.
  for (int is_sent = commands.empty() ? 1 : 0; is_sent == 0;) {
    pollfd writable{connection.fd, POLLOUT, 0};
    if (poll(&writable, 1, kSilenceTimeout.tv_sec * 1000) == 0) throw failure(ETIMEDOUT, "the server takes nothing");
    if (redisBufferWrite(&connection, &is_sent) != REDIS_OK) throw failure_of(connection);
  }
  std::vector<RedisReply> replies;
  while (replies.size() < commands.size()) {
    void* next = nullptr;
    if (redisGetReply(&connection, &next) != REDIS_OK) throw failure_of(connection);
    std::shared_ptr<redisReply> reply(static_cast<redisReply*>(next), freeReplyObject);
    if (const redisReply* error = error_in(*reply)) {
      const std::string_view cause(error->str, error->len);
      const bool is_denied = cause.starts_with("NO") || cause.starts_with("WRONGPASS");
      throw failure(cause.starts_with("OOM") ? ENOSPC : is_denied ? EACCES : EIO, cause);
    }
    replies.emplace_back(std::move(reply));
  }
  return replies;
}

std::vector<RedisReply> RedisClient::run(const std::vector<RedisCommand>& commands) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex_);
  if (start < retry_at_) throw failure(ETIMEDOUT, "the server did not answer a moment ago");
  Connection connection;
  if (!idle_.empty()) connection = std::move(idle_.back()), idle_.pop_back();
  lock.unlock();
  for (bool is_new = !connection;; is_new = true) {
    try {
      if (is_new) connection = connect();
      std::vector<RedisReply> replies = exchange(*connection, commands);
      lock.lock();
      idle_.push_back(std::move(connection));
      return replies;
    } catch (const std::system_error& error) {
      if (!is_new && error.code() == std::errc::not_connected) continue;
      lock.lock();
      if (const Clock::time_point now = Clock::now(); now - start > 1s) retry_at_ = now + kPauseFactor * (now - start);
      throw;
    }
  }
}

void RedisClient::announce_presence() {
  const std::scoped_lock lock(subscribing_);
  // Nothing is ever published, so the socket has an event only once it is closed.
  pollfd closed{subscriber_ ? subscriber_->fd : -1, POLLIN, 0};
  if (subscriber_ && poll(&closed, 1, 0) <= 0) return;
  run({{{"PING"}}});
  Connection connection = connect();
  exchange(*connection, {{{"SUBSCRIBE", channel_}}});
  subscriber_ = std::move(connection);
}

}  // namespace hcompress::tiers
