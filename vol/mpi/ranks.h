// What the ranks that have one file open for writing share.
#pragma once

#include "vol/mpi/peer_reads.h"
#include "vol/mpi/write_log.h"

namespace hcompress::vol {

struct Ranks {
  Ranks(const std::string& file, std::unique_ptr<Communicator> all)
      : communicator(std::move(all)),
        log(file, *communicator),
        peers(std::make_shared<PeerReads>(file, *communicator)) {}

  std::unique_ptr<Communicator> communicator;
  WriteLog log;
  std::shared_ptr<PeerReads> peers;  // its hold() guards the file's pending chunks
  bool atomic = false;
  bool see_all_tiers = false;      // of the others too
  bool has_queued_chunks = false;  // any of them
};

}  // namespace hcompress::vol
