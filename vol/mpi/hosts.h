// Which ranks share a host, and with it its cores, its cache of the file and its tiers.
#pragma once

#include "config/config.h"
#include "vol/mpi/communicator.h"

namespace hcompress::vol {

struct Hosts {
  int count = 1;
  int own = 0;            // they are numbered in the order of their first ranks
  int running_here = 1;   // how many of its ranks can run at once
  size_t cores = 1;       // this rank's share
  bool is_leader = true;  // this is the host's first rank
  bool are_tiers_shared = false;
  bool sees_all_tiers = false;  // every rank does, also those of the others
  std::vector<int> of_rank;     // on the first rank alone
};

// Collective. `configure` gives this rank's settings. Throws on all ranks if it does on any, or if they differ in what
// decides which calls the ranks make.
Hosts meet(Communicator& ranks, bool is_for_writing, const std::function<const config::Config&()>& configure);

}  // namespace hcompress::vol
