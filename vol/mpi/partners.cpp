#include "vol/mpi/partners.h"

#include "vol/mpi/message.h"

namespace hcompress::vol {

std::vector<std::vector<int>> ranks_by_host(const std::vector<int>& host_of_rank) {
  std::vector<std::vector<int>> hosts(std::ranges::max(host_of_rank) + 1);
  for (int rank = 0; const int host : host_of_rank) hosts[host].push_back(rank++);
  return hosts;
}

std::vector<Partners> assign_partners(const std::vector<int>& host_of_rank, size_t count) {
  const std::vector<std::vector<int>> hosts = ranks_by_host(host_of_rank);
  std::vector<Partners> all(host_of_rank.size(), {{}, std::vector<std::vector<int>>(count)});
  for (size_t copy = 0; copy < count; ++copy) {
    for (size_t host = 0; host < hosts.size(); ++host) {
      const std::vector<int>& others = hosts[(host + 1 + copy) % hosts.size()];
      for (size_t place = 0; const int rank : hosts[host]) {
        const int target = others[place++ % others.size()];
        all[rank].targets.push_back(target);
        all[target].sources[copy].push_back(rank);
      }
    }
  }
  return all;
}

Partners find_partners(Communicator& ranks, const Hosts& hosts, const config::Config& config) {
  uint32_t replicas = config.compression.replicas;
  for (const config::DatasetRule& rule : config.datasets.rules)
    replicas = std::max(replicas, rule.compression.replicas);
  const size_t count = std::min<size_t>(replicas, hosts.count) - 1;
  if (count == 0 || hosts.are_tiers_shared || config.drain == config::Drain::close) return {};
  const auto answer = [&](const Communicator::Messages&) {
    Communicator::Messages messages;
    for (const auto& [targets, sources] : assign_partners(hosts.of_rank, count)) {
      Buffer& message = messages.emplace_back();
      put_bytes(message, bytes_of(targets));
      for (const std::vector<int>& of_copy : sources) put_bytes(message, bytes_of(of_copy));
    }
    return messages;
  };
  const Buffer message = ranks.consult([] { return Buffer(); }, answer);
  MessageReader reader(message);
  Partners partners{reader.get_list<int>(), {}};
  while (!reader.at_end()) partners.sources.push_back(reader.get_list<int>());
  return partners;
}

}  // namespace hcompress::vol
