// Which ranks keep copies of each other's chunks, as in the partner scheme of SCR: a host's n-th copies go to the n-th
// host after it, and are shared out among that host's ranks.
#pragma once

#include "vol/mpi/hosts.h"

namespace hcompress::vol {

// Both by n, and so of one length on all ranks.
struct Partners {
  std::vector<int> targets;
  std::vector<std::vector<int>> sources;
};

// Collective. There are none unless the configuration has staged data outlive a flush in more than one replica.
Partners find_partners(Communicator& ranks, const Hosts& hosts, const config::Config& config);

// For `count` copies, by rank.
std::vector<Partners> assign_partners(const std::vector<int>& host_of_rank, size_t count);
std::vector<std::vector<int>> ranks_by_host(const std::vector<int>& host_of_rank);

}  // namespace hcompress::vol
