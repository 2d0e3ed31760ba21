// Tells the ranks of a file what the others have staged: each write posts the places that it touched. Its stamp orders
// it after every write that had ended before, on any rank.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "vol/chunks/identity.h"
#include "vol/chunks/partial_writes.h"
#include "vol/mpi/shared_log.h"

namespace hcompress::vol {

class WriteLog {
 public:
  // Collective.
  WriteLog(const std::string& file, Communicator& ranks, const Hosts& hosts)
      : ranks_(ranks), log_(file, ranks, hosts) {}

  // Adds one chunk to a write's notice. With `values`, which are packed, the other ranks can read them from here.
  void describe(Buffer& notice, const Token& dataset, const ChunkPlan& plan, ByteView values) const;
  Stamp post(ByteView notice);
  // For a collective write, whose notices the first rank posts for all, before any of them returns.
  Stamp next_stamp_in_step() { return log_.next_stamp_in_step(); }
  void post_for_all(Stamp stamp, const Communicator::Messages& notices);
  bool wants_drain() const { return log_.is_short_of_stamps(); }
  // On every rank once all is drained, and none may post until all have.
  void clear();

  // The rest answer for what had been posted at the last call of this.
  void catch_up();
  bool mentions(const Token& dataset) const { return notices_.contains(dataset); }
  std::vector<Coords> chunks_of(const Token& dataset) const;
  // Changes with each write of another rank to the chunk; 0 before the first.
  uint64_t version_of_others(const Token& dataset, const Coords& origin) const;

  struct OthersWrites {
    uint64_t version = 0;
    std::vector<PartialWrite> values{};     // that are in the log
    std::map<int, Stamp> newest_by_rank{};  // of those who have the values themselves
  };
  // All that the other ranks wrote to a chunk; nothing unless they were the last to write an element of `plan`.
  OthersWrites others_writes(const Token& dataset, const Geometry& geometry, const ChunkPlan& plan) const;

 private:
  struct Notice {
    int rank;
    Stamp stamp;
    bool has_values;
    Buffer partials;
  };

  std::span<const Notice> notices_of(const Token& dataset, const Coords& origin) const;
  void append(Stamp stamp, ByteView notice);
  void take_in(ByteView notice, Stamp stamp);

  Communicator& ranks_;
  SharedLog log_;
  std::map<Token, std::map<Coords, std::vector<Notice>>> notices_;
};

}  // namespace hcompress::vol
