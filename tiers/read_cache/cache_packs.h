// The replicas that one tier holds of one version of a file. A process appends to a pack of its own, and reads all.
#pragma once

#include "tiers/read_cache/cache_file.h"

namespace hcompress::tiers {

// Not thread-safe. Trouble with the tier loses replicas, and nothing else.
class CachePacks {
 public:
  // The arguments must outlive this.
  CachePacks(const FileVersion& version, Tier& tier) : version_(version), tier_(tier) {}

  Tier& tier() const { return tier_; }
  // Learns what other processes have added and removed.
  void refresh();
  std::optional<uint64_t> size_of(const FileRange& range) const;
  // Into `out`, of size_of(range) bytes. If the replica is damaged or gone, this removes its pack and gives false.
  // `reads` is how often the range has been read by now.
  bool read(const FileRange& range, double reads, MutableBytes out);

  // False if the tier has no room for it. It is not found until it has been flushed.
  bool add(const FileRange& range, double reads, ByteView replica);
  // Also closes all files: an evicted pack holds on to its room while it is open. Sealing ends this process's pack, and
  // gives back the room that was claimed ahead.
  void flush(bool should_seal = false);

 private:
  struct Pack {
    uint64_t scanned = 0;
    Use use;  // as this process last saw it
  };
  using Packs = std::map<std::string, Pack>;
  struct Location {
    Packs::iterator pack;
    uint64_t offset = 0;
    ReplicaRow row;
  };
  struct OwnPack {
    std::string name;
    uint64_t end = 0;
    uint64_t size = 0;
  };

  const CacheFile& open(const std::string& name);
  void scan(Packs::iterator pack);
  Packs::iterator forget(Packs::iterator pack);
  void note_use(Packs::iterator pack, double reads);
  uint64_t pending_size() const { return CacheFile::batch_size(bytes_of(rows_).size(), payload_.size()); }
  bool claim(uint64_t more, double reads);
  void write_pending();
  void abandon(const std::system_error& error);

  const FileVersion& version_;
  Tier& tier_;
  Packs packs_;
  std::map<FileRange, Location> index_;
  std::map<std::string, CacheFile> open_;

  std::optional<OwnPack> own_;
  std::vector<ReplicaRow> rows_;  // pending, as are the next two
  std::vector<uint8_t> payload_;
  double most_reads_ = 0;
};

}  // namespace hcompress::tiers
