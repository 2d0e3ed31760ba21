// Who merges and stores each chunk in a drain, and where it goes. The first rank works that out from what all have
// staged, and each of the others hears only of the chunks that it has a part in. No MPI call is made here.
#pragma once

#include "vol/chunks/identity.h"
#include "vol/chunks/partial_writes.h"
#include "vol/hdf5/side_index.h"
#include "vol/mpi/communicator.h"

namespace hcompress::vol {

// What a rank holds in memory during one round.
inline constexpr uint64_t kRoundBytes = uint64_t{64} << 20;

struct PlannedDataset {
  Token token;
  uint64_t raw_size;  // of a chunk
  uint64_t axes;
};

struct Contribution {
  uint64_t has_whole;
  Stamp whole_stamp;
  Stamp newest_stamp;
  uint64_t partial_bytes;
};

// An announcement has each dataset once, followed by its chunks.
void announce_dataset(Buffer& announcement, const PlannedDataset& dataset, uint64_t chunks);
void announce_chunk(Buffer& announcement, const Coords& origin, const Contribution& contribution);

// What all ranks hear. The datasets of a batch are open together, and share their rounds.
struct Outline {
  struct Batch {
    uint32_t first_dataset;
    uint32_t end_dataset;
    uint32_t end_round;
  };

  std::vector<PlannedDataset> datasets;
  std::vector<Batch> batches;

  Buffer encode() const;
  static Outline decode(ByteView message);
};

struct Task {
  struct Sender {
    int64_t rank;
    uint64_t bytes;
  };

  uint32_t round = 0;
  uint32_t dataset = 0;  // an index into the outline's
  Coords origin;
  int owner = 0;
  // The rest is for the owner. Any other rank sends it its partial writes.
  bool spans_hosts = false;
  Stamp newest_stamp = 0;
  std::vector<Sender> senders{};
};

// By round, and otherwise in the same order on all ranks.
std::vector<Task> decode_tasks(ByteView message, const Outline& outline);

struct DrainPlan {
  Outline outline;
  Communicator::Messages tasks;
  // The chunks that no rank has whole, so that their owners need the versions before. Tasks without senders.
  Buffer incomplete;
};

DrainPlan plan_drain(const Communicator::Messages& announcements, const std::vector<int>& host_of_rank);

// A chunk that its owner has ready to store.
struct SizedChunk {
  uint32_t dataset = 0;
  Coords origin;
  uint32_t size = 0;
  bool is_in_memory = false;  // no tier had room for it
  bool is_urgent = false;
  uint64_t address = 0;  // if it has its room already
};

void put_sized(Buffer& list, const SizedChunk& chunk);
void for_each_sized(ByteView list, const Outline& outline, const std::function<void(SizedChunk&)>& visit);

// What the start of each rank's chunks is to be a multiple of. Hosts that write to one stripe take turns at its lock,
// so a host with much to write starts a new one. `stripe` is 0 where there are none.
std::vector<uint64_t> alignments(const std::vector<uint64_t>& bytes_of_rank, const std::vector<int>& host_of_rank,
                                 uint64_t stripe);
// For the chunks that have no room yet.
std::vector<uint64_t> alignments(const Communicator::Messages& lists, const Outline& outline,
                                 const std::vector<int>& host_of_rank, uint64_t stripe);

// Each rank's chunks that have no room yet in a row, from the end of the file on.
struct FileLayout {
  std::vector<uint64_t> starts;  // by rank
  uint64_t end = 0;
  uint64_t raw_bytes = 0;
  uint64_t stored_bytes = 0;
  std::vector<PlacedDataset> datasets;
};

FileLayout lay_out(const Communicator::Messages& lists, const Outline& outline, const std::vector<uint64_t>& alignments,
                   uint64_t file_end);

}  // namespace hcompress::vol
