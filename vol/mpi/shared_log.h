// What the ranks of a file tell each other without a collective call, through a file beside the destination.
//
// No byte of it has two writers, so it needs neither appends nor locks, which NFS and BeeGFS do not keep in order
// between hosts. Each rank has a log of its own there, and a slot that gives that log's end and its last stamp.
#pragma once

#include <optional>

#include "tiers/store/directory.h"
#include "vol/chunks/partial_writes.h"
#include "vol/mpi/hosts.h"

namespace hcompress::vol {

// Not thread-safe.
class SharedLog {
 public:
  struct Part {
    int rank;
    uint64_t offset;
    uint64_t size;
  };

  // Collective.
  SharedLog(const std::string& file, Communicator& ranks, const Hosts& hosts);

  // Lamport's clock: a stamp that no other rank gets, above that of every append which has ended on any.
  Stamp next_stamp();
  // For a call that all ranks make, and that none leaves before all have entered. They get the same.
  Stamp next_stamp_in_step();
  bool is_short_of_stamps() const;
  void append(Stamp stamp, ByteView bytes);

  // Gives `take` what each rank has appended since that last succeeded.
  void catch_up(const std::function<void(const Part&)>& take);
  Buffer read(const Part& part) const;
  // On every rank, while none uses it.
  void clear();

 private:
  struct Slot {
    Stamp stamp = 0;
    uint64_t end = 0;
    uint64_t checksum = 0;

    uint64_t right_checksum() const;
  };

  std::shared_ptr<tiers::File> file() const;
  uint64_t size_of_slots() const { return ranks_ * sizeof(Slot); }
  std::vector<Slot> read_slots() const;
  template <typename Visit>
  void for_each_extent(const Part& part, const Visit& visit) const;

  const int rank_;
  const uint64_t ranks_;
  std::string path_;
  std::optional<tiers::ScratchFile> name_;  // on the first rank, while the others need it
  std::shared_ptr<tiers::File> file_;       // null where only opening it anew shows what other hosts wrote
  Stamp clock_ = 0;
  uint64_t end_ = 0;
  std::vector<uint64_t> read_up_to_;  // empty until the first catch_up()
};

}  // namespace hcompress::vol
