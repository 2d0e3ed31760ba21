#include "tiers/redis/redis_storage.h"

#include <atomic>
#include <charconv>
#include <random>

#include "config/fork.h"
#include "config/log.h"
#include "tiers/redis/client.h"
#include "tiers/redis/scripts.h"

namespace hcompress::tiers {
namespace {

// With the server's header, a page takes 64 KiB. It is made at its full length, since a string that grows doubles.
constexpr uint64_t kPageSize = (64 << 10) - 64;
// A request's pages. The server does nothing else meanwhile, and buffers all of it.
constexpr uint64_t kMostBytesAtOnce = 32 * kPageSize;

std::system_error absent(const std::string& path) { return {ENOENT, std::generic_category(), "cannot find " + path}; }

// A tier's path, and a name.
struct Place {
  explicit Place(const std::string& path) : tier(path.substr(0, path.rfind('/'))), name(path.substr(tier.size() + 1)) {}

  std::string tier;
  std::string name;
};

RedisCommand script(const RedisClient& client, std::string_view body, std::initializer_list<std::string> arguments) {
  RedisCommand command{
      {"EVAL", std::string(scripts::kPrelude).append(body), "0", client.prefix(), std::to_string(kPageSize)}};
  command.words.insert(command.words.end(), arguments);
  return command;
}

RedisReply evaluate(const std::string& tier, std::string_view body, std::initializer_list<std::string> arguments) {
  RedisClient& client = RedisClient::at(tier);
  return client.run({script(client, body, arguments)}).front();
}

FileStatus status_from(const RedisReply& reply) {
  if (reply.is_nil()) return {.identity = {}, .is_linked = false};
  const auto changed = static_cast<uint64_t>(reply[2].number()) * 1'000'000'000;
  return {{static_cast<uint64_t>(reply[0].number()), 0},
          static_cast<uint64_t>(reply[1].number()),
          changed,
          true,
          0,
          changed};
}

// Calls visit(index, offset in the page, offset in the range, size).
template <typename Visit>
void for_each_page(uint64_t offset, uint64_t size, const Visit& visit) {
  for (uint64_t done = 0, length = 0; done < size; done += length) {
    const uint64_t within = (offset + done) % kPageSize;
    length = std::min(size - done, kPageSize - within);
    visit((offset + done) / kPageSize, within, done, length);
  }
}

class RedisFile final : public File {
 public:
  RedisFile(const std::string& path, std::string id) : path_(path), tier_(Place(path).tier), id_(std::move(id)) {}
  RedisFile(const RedisFile&) = delete;
  RedisFile& operator=(const RedisFile&) = delete;
  ~RedisFile() override { release(); }

  void write(uint64_t offset, ByteView bytes) override {
    RedisClient& client = this->client();
    for (ByteView part; !bytes.empty(); bytes = bytes.subspan(part.size()), offset += part.size()) {
      part = bytes.first(std::min(bytes.size(), kMostBytesAtOnce));
      std::vector<RedisCommand> commands{{{"MULTI"}}};
      for_each_page(offset, part.size(), [&](uint64_t index, uint64_t within, uint64_t at, uint64_t size) {
        commands.push_back({{"SETRANGE", page(client, index), std::to_string(kPageSize), "."}});
        commands.push_back({{"SETRANGE", page(client, index), std::to_string(within)}, part.subspan(at, size)});
      });
      commands.push_back(
          script(client, scripts::kWritten, {id_, std::to_string(offset), std::to_string(offset + part.size())}));
      commands.push_back({{"EXEC"}});
      if (client.run(commands).back()[commands.size() - 3].is_nil()) throw absent(path_);
    }
  }

  void read(uint64_t offset, MutableBytes out) override {
    RedisClient& client = this->client();
    for (MutableBytes part; !out.empty(); out = out.subspan(part.size()), offset += part.size()) {
      part = out.first(std::min(out.size(), kMostBytesAtOnce));
      std::vector<RedisCommand> commands;
      for_each_page(offset, part.size(), [&](uint64_t index, uint64_t within, uint64_t, uint64_t size) {
        commands.push_back(
            {{"GETRANGE", page(client, index), std::to_string(within), std::to_string(within + size - 1)}});
      });
      commands.push_back({{"HGET", client.prefix() + ":file:" + id_, "size"}});
      const std::vector<RedisReply> replies = client.run(commands);
      if (replies.back().is_nil()) throw absent(path_);
      if (std::cmp_less(replies.back().number(), offset + part.size()))
        throw std::system_error(ENODATA, std::generic_category(), path_ + " is cut short");
      for_each_page(offset, part.size(), [&](uint64_t index, uint64_t, uint64_t at, uint64_t size) {
        const std::string_view stored = replies[index - offset / kPageSize].text().substr(0, size);
        std::fill(std::ranges::copy(bytes_of(stored), &part[at]).out, part.data() + at + size, 0);
      });
    }
  }

  void resize(uint64_t size) override {
    if (call(scripts::kResize, {id_, std::to_string(size)}).is_nil()) throw absent(path_);
  }

  void sync() override {}
  void start_sync(uint64_t /*offset*/, uint64_t /*size*/) override {}
  FileStatus status() override { return status_from(call(scripts::kStatus, {"", id_})); }

  Locking try_lock(Lock lock) override {
    try {
      client().announce_presence();
    } catch (const std::system_error& error) {
      // A full server takes no subscriber. Others then cannot see this lock, but a drain also locks its destination.
      if (error.code() != std::errc::no_space_on_device) throw;
    }
    const RedisReply reply = call(scripts::kLock, {id_, holder(), lock == Lock::exclusive ? "x" : "s"});
    return reply.is_nil() || reply.number() == 1 ? Locking::taken : Locking::busy;
  }

  void unlock() noexcept override { release(); }
  void keep_open() override {}
  void close() noexcept override {
    release();
    is_closed_ = true;
  }

  // The name under which it locks.
  const std::string& holder() {
    static std::atomic<uint64_t> count = 0;
    if (!locker_ || locker_->is_inherited()) holder_ = client().channel() + "/" + std::to_string(++count);
    locker_.emplace();
    return holder_;
  }

 private:
  RedisClient& client() const {
    if (is_closed_) throw std::system_error(EBADF, std::generic_category(), path_ + " is closed");
    return RedisClient::at(tier_);
  }

  RedisReply call(std::string_view body, std::initializer_list<std::string> arguments) const {
    return client().run({script(client(), body, arguments)}).front();
  }

  std::string page(const RedisClient& client, uint64_t index) const {
    return client.prefix() + ":data:" + id_ + ":" + std::to_string(index);
  }

  void release() noexcept try {
    const std::optional<config::ForkMark> locker = std::exchange(locker_, std::nullopt);
    if (locker && !locker->is_inherited()) client().run({{{"HDEL", client().prefix() + ":locks:" + id_, holder_}}});
  } catch (const std::exception& error) {
    config::log_info(path_, " stays locked until this process ends: ", error.what());
  }

  const std::string path_;
  const std::string tier_;
  const std::string id_;
  std::string holder_;
  std::optional<config::ForkMark> locker_;
  std::atomic<bool> is_closed_ = false;
};

// Gives the bytes that may still be stored. Throws if the server may evict them.
uint64_t examine_memory(const std::string& tier) {
  const RedisReply info = RedisClient::at(tier).run({{{"INFO", "memory"}}}).front();
  const auto field = [&](const std::string& name) {
    const size_t start = info.text().find("\n" + name + ":");
    const std::string_view rest = start == std::string_view::npos ? "" : info.text().substr(start + name.size() + 2);
    return rest.substr(0, rest.find('\r'));
  };
  const auto number = [&](const std::string& name) {
    uint64_t value = 0;
    std::from_chars(field(name).begin(), field(name).end(), value);
    return value;
  };
  // The volatile policies spare keys that never expire.
  if (const std::string policy(field("maxmemory_policy")); policy != "noeviction" && !policy.starts_with("volatile-")) {
    throw std::system_error(
        EPERM, std::generic_category(),
        tier + " may evict staged data: set its maxmemory-policy to noeviction, from '" + policy + "'");
  }
  // The rest is for its buffers.
  const uint64_t most = number("maxmemory") / 8 * 7;
  return most == 0 ? UINT64_MAX : most - std::min(most, number("used_memory"));
}

class RedisStorage final : public Storage {
 public:
  void make_directory(const std::string& path) override { examine_memory(path); }
  void sync_directory(const std::string& /*path*/) override {}

  std::vector<Entry> list(const std::string& directory, std::string_view prefix) override {
    const RedisReply found = evaluate(directory, scripts::kList, {std::string(prefix)});
    std::vector<Entry> entries;
    for (size_t i = 0; i < found.size(); i += 2)
      entries.push_back({std::string(found[i].text()), static_cast<uint64_t>(found[i + 1].number())});
    return entries;
  }

  uint64_t free_space(const std::string& directory) override { return examine_memory(directory); }
  std::vector<std::string> directories_of_ranks(const std::string& path) override { return {path}; }

  std::optional<FileStatus> status(const std::string& path) override {
    const Place place(path);
    const FileStatus status = status_from(evaluate(place.tier, scripts::kStatus, {place.name}));
    return status.is_linked ? std::optional(status) : std::nullopt;
  }

  std::unique_ptr<File> create(const std::string& path) override {
    const Place place(path);
    std::random_device source;
    const std::string id = std::to_string((uint64_t{source()} << 32 | source()) >> 1);
    RedisClient::at(place.tier).announce_presence();
    auto file = std::make_unique<RedisFile>(path, id);
    if (evaluate(place.tier, scripts::kCreate, {place.name, id, file->holder()}).number() == 0)
      throw std::system_error(EEXIST, std::generic_category(), "cannot create " + path);
    return file;
  }

  std::unique_ptr<File> open(const std::string& path) override {
    const std::optional<FileStatus> found = status(path);
    return found ? std::make_unique<RedisFile>(path, std::to_string(found->identity.inode)) : throw absent(path);
  }

  std::unique_ptr<File> open_destination(const std::string& path, bool /*writable*/) override { throw absent(path); }

  void rename(const std::string& from, const std::string& to) override {
    const Place place(from);
    if (evaluate(place.tier, scripts::kRename, {place.name, Place(to).name}).is_nil()) throw absent(from);
  }

  void remove(const std::string& path) override { evaluate(Place(path).tier, scripts::kRemove, {Place(path).name}); }

  bool abandoned(const std::string& path) override {
    try {
      return evaluate(Place(path).tier, scripts::kIsAbandoned, {Place(path).name}).number() == 1;
    } catch (const std::system_error&) {
      return false;
    }
  }
};

class RoutedStorage final : public Storage {
 public:
  void make_directory(const std::string& path) override { of(path).make_directory(path); }
  void sync_directory(const std::string& path) override { of(path).sync_directory(path); }
  std::vector<Entry> list(const std::string& path, std::string_view prefix) override {
    return of(path).list(path, prefix);
  }
  uint64_t free_space(const std::string& path) override { return of(path).free_space(path); }
  std::vector<std::string> directories_of_ranks(const std::string& path) override {
    return of(path).directories_of_ranks(path);
  }
  std::optional<FileStatus> status(const std::string& path) override { return of(path).status(path); }
  std::unique_ptr<File> create(const std::string& path) override { return of(path).create(path); }
  std::unique_ptr<File> open(const std::string& path) override { return of(path).open(path); }
  std::unique_ptr<File> open_destination(const std::string& path, bool writable) override {
    return of(path).open_destination(path, writable);
  }
  void rename(const std::string& from, const std::string& to) override { of(from).rename(from, to); }
  void remove(const std::string& path) override { of(path).remove(path); }
  bool abandoned(const std::string& path) override { return of(path).abandoned(path); }

 private:
  Storage& of(const std::string& path) { return config::is_server_path(path) ? servers_ : posix_storage(); }

  RedisStorage servers_;
};

}  // namespace

Storage& default_storage() {
  // Never destroyed: the host may drain from an exit handler.
  static auto* const storage = new RoutedStorage;
  return *storage;
}

}  // namespace hcompress::tiers
