// The room in one tier that nothing else wants, and which of this user's hot files get it.
#pragma once

#include <functional>
#include <limits>
#include <mutex>

#include "config/config.h"
#include "tiers/read_cache/cache_file.h"
#include "tiers/store/monitor.h"

namespace hcompress::tiers {

// By their HDF5 file's path, which is empty where it cannot be read, and whether they are of that file as it is now.
using CacheFileFilter = std::function<bool(const std::string& path, bool is_current)>;

// Removes hot files, the coldest first, until `bytes` are free or none is left. Both throw as Storage does.
void evict_cache_files(Storage& storage, const std::string& directory, uint64_t bytes);
// Gives their size. A directory that cannot be listed holds none.
uint64_t remove_cache_files(Storage& storage, const std::string& directory, const CacheFileFilter& is_doomed);

// What replicas leave free in the file system: staged writes claim room before they take it from there.
uint64_t spare_space(uint64_t capacity);
// The end of a pause that keeps a chore which began at `start` to a fiftieth of the time.
Monitor::Clock::time_point next_turn(Monitor::Clock::time_point start, Monitor::Clock::duration least);

// Any thread may call any member, but a forked child must make its own. Throws as Storage does.
class CacheTier {
 public:
  // Read counts are small, and without them nothing else would ever get hot: they displace anything.
  static constexpr double kForTally = std::numeric_limits<double>::infinity();

  CacheTier(const config::Tier& settings, int rank, Storage& storage = posix_storage());

  const config::Tier& settings() const { return settings_; }
  // These three never throw. A shelf that cannot be listed holds nothing, and one that has failed has no room for a
  // while.
  std::vector<Entry> list(const std::string& prefix) const;
  // Up to `wanted`, for data that has been read this often: what is free, and what data half as hot holds.
  uint64_t room(double reads, uint64_t wanted);
  void fail(const std::exception& error);

  CacheFile open(const std::string& name) const { return {storage_.open(path_of(name)), name}; }
  // An empty file.
  CacheFile create(const std::string& name);
  // Lengthens the file by at least `least` bytes and up to `most`, if there is room. Gives by how many.
  uint64_t grow(const std::string& name, File& file, uint64_t least, uint64_t most, double reads);
  void rename(const std::string& from, const std::string& to) { storage_.rename(path_of(from), path_of(to)); }
  void remove(const std::string& name) noexcept;

  void record_write(uint64_t bytes, Monitor::Clock::time_point start);
  // As stated, or else as last measured.
  std::optional<double> bandwidth();

  struct Resident {
    std::string name;
    uint64_t size = 0;
    double heat = 0;
  };

 private:
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }
  void survey();
  const std::vector<Resident>& residents();
  uint64_t shortage(uint64_t bytes, double reads) const;
  std::vector<Resident> victims(uint64_t bytes, double reads, std::string_view spared);

  const config::Tier settings_;
  const std::string path_;
  Storage& storage_;

  std::mutex mutex_;
  Monitor monitor_;
  std::optional<double> measured_;
  bool made_ = false;
  std::vector<Entry> entries_;
  std::optional<std::vector<Resident>> residents_;  // coldest first; read only once the tier is full
  uint64_t used_ = 0;
  uint64_t free_space_ = 0;
  Monitor::Clock::time_point next_survey_;
};

}  // namespace hcompress::tiers
