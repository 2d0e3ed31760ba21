// Reads from a file that is open read-only with `hot_data`: they are counted, and served from replicas in the tiers.
#pragma once

#include "config/fork.h"
#include "engine/read_cache/read_cache.h"
#include "vol/state/session.h"

namespace hcompress::vol {

class CachedReads {
 public:
  // Null if the configuration has no `hot_data`. To be called before HDF5 opens the file.
  static std::shared_ptr<CachedReads> of(const File& file);
  // Once HDF5 has opened the file: its name may have come to stand for another since.
  void confirm(const File& file);

  // Runs one H5Dread, and runs it again if a replica turns out not to decode.
  void read(const File& file, const std::function<void()>& transfer);
  // Saves the counts, as destroying this does.
  void save() { cache_.reset(); }
  // Null outside read(), and while replicas cannot be trusted.
  engine::ReadCache* cache() const { return active_; }

 private:
  std::optional<tiers::FileVersion> version_;
  std::optional<config::PerProcess<engine::ReadCache>> cache_;
  engine::ReadCache* active_ = nullptr;
};

// The values of one chunk, from a replica or from the file. Only assemble() is for any thread.
class CachedChunk {
 public:
  CachedChunk(const Access& access, const ChunkPlan& plan);

  // If not, assemble() gives only the plan's elements.
  bool is_whole() const { return is_whole_; }
  void assemble(MutableBytes elements);
  Buffer assemble();
  // Stores the replica that assemble() has made, if any.
  void finish();

 private:
  std::optional<tiers::FileRange> locate(const Access& access, const Coords& origin);
  void read_plain(const Access& access, std::span<const tiers::FileRange> parts);
  void decode(MutableBytes elements);

  const Dataset& dataset_;
  engine::ReadCache* cache_;
  std::optional<tiers::FileRange> range_;
  engine::ReadCache::Visit visit_;
  std::optional<ChunkSource> filtered_;
  Buffer plain_;
  Buffer new_replica_;
  bool is_whole_ = true;
};

}  // namespace hcompress::vol
