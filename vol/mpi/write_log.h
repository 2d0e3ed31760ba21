// Tells the ranks of a file what the others have staged, without a collective call. It is an unnamed file beside the
// destination, to which each write appends the places that it touched; where a write ends up in it is its stamp.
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
  WriteLog(const std::string& file, Communicator& ranks) : ranks_(ranks), log_(file, ranks) {}

  // Adds one chunk to a write's notice. With `values`, which are packed, the other ranks can read them from here.
  void describe(Buffer& notice, const Token& dataset, const ChunkPlan& plan, ByteView values) const;
  Stamp post(ByteView notice);
  // Collective: one append for all the ranks.
  Stamp post_together(ByteView notice);
  // On every rank once all is drained, and none may post until all have.
  void clear();

  // The rest answer for what had been posted at the last call of this.
  void catch_up();
  bool empty() const { return notices_.empty(); }
  bool mentions(const Token& dataset) const { return notices_.contains(dataset); }
  std::vector<Coords> chunks_of(const Token& dataset) const;
  // 0 if no other rank has written to it.
  Stamp newest_of_others(const Token& dataset, const Coords& origin) const;

  struct OthersWrites {
    Stamp newest = 0;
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
  void take_in(ByteView notice, Stamp stamp);

  Communicator& ranks_;
  SharedLog log_;
  uint64_t read_up_to_ = 0;
  std::map<Token, std::map<Coords, std::vector<Notice>>> notices_;
};

}  // namespace hcompress::vol
