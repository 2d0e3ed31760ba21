// What the ranks that have one file open for writing share. All of them have the same, unless it says otherwise.
#pragma once

#include <set>

#include "engine/commit/prefill.h"
#include "vol/mpi/drain_plan.h"
#include "vol/mpi/partners.h"
#include "vol/mpi/peer_reads.h"
#include "vol/mpi/write_log.h"

namespace hcompress::vol {

// The datasets that were created since the file was opened, and for which HDF5 has no chunk yet.
struct EmptyDatasets {
  std::set<Token> all;
  // Those whose chunks may still follow the blocks of their first write, each with this rank's count of revelations
  // at its creation.
  std::map<Token, uint64_t> unfitted;
  // By shape and element size.
  std::map<std::pair<Coords, size_t>, Coords> fitted_chunks;

  void forget(const Token& token) {
    all.erase(token);
    unfitted.erase(token);
  }
  void forget_all() {
    all.clear();
    unfitted.clear();
  }
};

// One rank measures the destination, once there is so much to write that this costs next to nothing.
struct SharedProbe {
  uint64_t expected_bytes = 0;
  bool is_done = false;
};

struct Ranks {
  Ranks(const std::string& file, std::unique_ptr<Communicator> all, Hosts places)
      : communicator(std::move(all)),
        hosts(std::move(places)),
        log(file, *communicator, hosts),
        peers(std::make_shared<PeerReads>(file, *communicator, hosts)) {}

  std::unique_ptr<Communicator> communicator;
  Hosts hosts;  // as this rank sees them
  WriteLog log;
  std::shared_ptr<PeerReads> peers;  // its hold() guards the file's pending chunks
  EmptyDatasets empty_datasets;
  SharedProbe probe;
  Partners partners;
  std::shared_ptr<engine::Prefill> prefill;
  // From the placing of the chunks for a close until its checkpoint. Only the first rank has the datasets.
  std::optional<std::vector<PlacedDataset>> unindexed;
  bool atomic = false;
  bool has_queued_chunks = false;    // any of them
  bool has_prefilled = false;        // likewise, since the last drain
  bool has_written_in_step = false;  // since the last dataset was created
  bool has_seen_write = false;       // this one, while threads fill the file
};

}  // namespace hcompress::vol
