// Gives the ranks that read a file together the chunks that are staged on their other hosts: by messages in a
// collective read, and else through PeerReads.
#pragma once

#include "engine/recovery/staged_reads.h"
#include "vol/mpi/peer_reads.h"

namespace hcompress::vol {

class RemoteChunks {
 public:
  // Collective.
  static std::shared_ptr<RemoteChunks> meet(std::unique_ptr<Communicator> ranks, const Hosts& hosts,
                                            const std::string& file, std::shared_ptr<engine::StagedReads> local);

  Communicator& ranks() const { return *ranks_; }
  const Hosts& hosts() const { return hosts_; }
  // Once no rank reads any more.
  void stop() noexcept;

  bool is_remote(const engine::MarkerName& name) const;
  // Collective. Fetches these for read(), in place of the last ones.
  void deliver(std::vector<engine::MarkedChunk> wanted);
  void forget_delivered() { delivered_.clear(); }
  // Has another host start on a chunk that read() is about to be called for.
  void ask_for(const engine::MarkedChunk& chunk);
  // Any thread may call it. Throws as StagedReads::read does.
  Buffer read(const engine::MarkedChunk& chunk, bool exact) const;

 private:
  struct Server {
    tiers::Owner owner;
    int rank;
    int host;
  };

  std::span<const Server> servers_of(tiers::Owner owner) const;
  Communicator::Messages route(const Communicator::Messages& requests) const;
  void deliver_some(std::vector<engine::MarkedChunk>& wanted);

  std::unique_ptr<Communicator> ranks_;
  Hosts hosts_;
  std::shared_ptr<engine::StagedReads> local_;
  std::vector<Server> servers_;       // by owner, and the host of the originals first
  std::shared_ptr<PeerReads> peers_;  // null if the file's directory cannot be written
  std::map<engine::MarkerName, Buffer> delivered_;
};

}  // namespace hcompress::vol
