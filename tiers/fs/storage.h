// Every operation that the tiers make on a file system, so that a test can slow or fail any of them. All throw
// std::system_error, naming the path.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "codecs/base/bytes.h"
#include "tiers/fs/file_systems.h"

namespace hcompress::tiers {

// For File::start_sync. Smaller blocks are better left to be written out together.
inline constexpr size_t kLeastEarlySync = size_t{128} << 10;

// What tells a file from others, under any name and from any node.
struct Identity {
  uint64_t inode = 0;
  uint64_t birth = 0;  // nanoseconds; 0 where the file system does not say

  bool operator==(const Identity&) const = default;
};

struct FileStatus {
  Identity identity;
  uint64_t size = 0;
  uint64_t changed = 0;  // nanoseconds
  bool is_linked = true;
  uint64_t accessed = 0;  // likewise
  uint64_t modified = 0;
  uint64_t links = 1;
};

inline bool is_absent(const std::system_error& error) {
  return error.code() == std::errc::no_such_file_or_directory || error.code() == std::errc::not_a_directory;
}

template <typename T>
ByteView bytes_of_value(const T& value) {
  return bytes_of(std::span(&value, 1));
}

// The last is a shared one that also answers is_being_drained().
enum class Lock : uint8_t { shared, exclusive, draining };
enum class Locking : uint8_t { taken, busy, unsupported };

// Any number of threads may use one at once.
class File {
 public:
  virtual ~File() = default;
  virtual void write(uint64_t offset, ByteView bytes) = 0;
  // Throws if the file ends before `out` is full.
  virtual void read(uint64_t offset, MutableBytes out) = 0;
  virtual void resize(uint64_t size) = 0;
  virtual void sync() = 0;
  // Advice: these bytes will be synced soon.
  virtual void start_sync(uint64_t offset, uint64_t size) = 0;
  virtual FileStatus status() = 0;
  // Never waits. The lock ends with this object, also where a forked child has the descriptor.
  virtual Locking try_lock(Lock lock) = 0;
  virtual void unlock() noexcept = 0;
  // For a borrowed file, before its owner closes the descriptor. This then holds the owner's lock too.
  virtual void keep_open() = 0;
  // Lets go of the descriptor and its lock before this object goes. Whatever is called afterwards fails.
  virtual void close() noexcept = 0;

  template <typename T>
  T read_value(uint64_t offset) {
    std::array<uint8_t, sizeof(T)> bytes{};
    read(offset, bytes);
    return load<T>(bytes.data());
  }
};

struct Entry {
  std::string name;
  uint64_t size = 0;
  bool is_ours = true;  // this user's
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
  // The directories that `path` names with any number in place of {rank}.
  virtual std::vector<std::string> directories_of_ranks(const std::string& path) = 0;
  // Nothing if there is no such regular file.
  virtual std::optional<FileStatus> status(const std::string& path) = 0;

  // A new file that only this user can read. It counts as in use until it is closed.
  virtual std::unique_ptr<File> create(const std::string& path) = 0;
  // For reading, and writing if that is allowed. Refuses a link, and another user's file.
  virtual std::unique_ptr<File> open(const std::string& path) = 0;
  // An HDF5 file, which is the user's to name in any way. Its owner's reads through this do not count as accesses.
  virtual std::unique_ptr<File> open_destination(const std::string& path, bool writable) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  // A file that is already gone is no error.
  virtual void remove(const std::string& path) = 0;
  // Whether the file is this user's, and no process on this host has it in use.
  virtual bool abandoned(const std::string& path) = 0;
};

Storage& posix_storage();
// From the file server, and not from this host's cache. Nothing unless it is a regular file that can be examined.
std::optional<FileStatus> fresh_status(const std::string& path);
// For this user's own file. Reads come from the server, and writes are there when they return.
std::unique_ptr<File> open_uncached(const std::string& path);
// Sees another host's drain only if the file system's locks do. On NFS, a reader on another host looks the same.
bool is_being_drained(const std::string& path);
// Sees any writer of the user's own local file, and otherwise one that holds HDF5's lock. True if it cannot be read.
bool has_writer(const std::string& path);
// Works through another's descriptor: the name may stand for a different file by now, and SMB denies a second open of
// a locked one. `path` is for messages.
std::unique_ptr<File> borrow_file(int descriptor, const std::string& path);

}  // namespace hcompress::tiers
