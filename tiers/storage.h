// Every operation that the tiers make on a file system, so that a test can slow or fail any of them. All throw
// std::system_error, naming the path.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hcompress::tiers {

// Any number of threads may use one at once.
class File {
 public:
  virtual ~File() = default;
  virtual void write(uint64_t offset, std::span<const uint8_t> bytes) = 0;
  // Throws if the file ends before `out` is full.
  virtual void read(uint64_t offset, std::span<uint8_t> out) = 0;
  virtual void resize(uint64_t size) = 0;
  virtual void sync() = 0;
};

struct Entry {
  std::string name;
  uint64_t size = 0;
};

class Storage {
 public:
  virtual ~Storage() = default;

  // With its parents. One that is new is private to the user; one that is another user's link is refused.
  virtual void make_directory(const std::string& path) = 0;
  virtual void sync_directory(const std::string& path) = 0;
  // The regular files whose names start with `prefix`.
  virtual std::vector<Entry> list(const std::string& directory, std::string_view prefix) = 0;
  virtual uint64_t free_space(const std::string& directory) = 0;

  // A new file that only this user can read. It counts as in use until it is closed.
  virtual std::unique_ptr<File> create(const std::string& path) = 0;
  // For reading. Refuses a link, and another user's file.
  virtual std::unique_ptr<File> open(const std::string& path) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  // A file that is already gone is no error.
  virtual void remove(const std::string& path) = 0;
  // Whether the file is this user's, and no process on this host has it in use.
  virtual bool abandoned(const std::string& path) = 0;
};

Storage& posix_storage();

}  // namespace hcompress::tiers
