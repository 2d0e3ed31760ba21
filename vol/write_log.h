// Tells the ranks of a file what the others have staged, without a collective call. It is an unnamed file beside the
// destination, to which each write appends the places that it touched; where a write lands in it is its stamp.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "vol/communicator.h"
#include "vol/identity.h"
#include "vol/pieces.h"

namespace hcompress::vol {

class WriteLog {
 public:
  // Collective.
  WriteLog(const std::string& file, Communicator& ranks);

  // Adds one chunk to a write's notice. With `values`, which are packed, the other ranks can read them from here.
  void describe(Buffer& notice, const Token& dataset, const ChunkPlan& plan, ByteView values) const;
  Stamp post(ByteView notice);
  // Collective: one append for all the ranks.
  Stamp post_together(ByteView notice);
  // Collective, once all is drained.
  void clear();

  // The rest answer for what had been posted at the last call of this.
  void catch_up();
  bool empty() const { return notices_.empty(); }
  bool mentions(const Token& dataset) const { return notices_.contains(dataset); }
  bool others_wrote(const Token& dataset, const Coords& origin) const;
  // The other ranks' values for a chunk. Throws if `plan` reads an element whose newest value only they have.
  std::vector<Piece> values_of_others(const Token& dataset, const Geometry& geometry, const ChunkPlan& plan) const;

 private:
  struct Notice {
    int rank;
    Stamp stamp;
    bool has_values;
    Buffer pieces;
  };

  struct Descriptor {
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number = -1;
  };

  std::span<const Notice> notices_of(const Token& dataset, const Coords& origin) const;
  void take_in(ByteView notice, Stamp stamp);

  Communicator& ranks_;
  Descriptor log_;
  uint64_t read_up_to_ = 0;
  std::map<Token, std::map<Coords, std::vector<Notice>>> notices_;
};

}  // namespace hcompress::vol
