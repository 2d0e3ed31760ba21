#include "vol/mpi/remote_chunks.h"

#include "config/log.h"
#include "engine/runtime/parallel.h"
#include "vol/mpi/message.h"
#include "vol/mpi/partners.h"

namespace hcompress::vol {
namespace {

using engine::MarkedChunk;
using Messages = Communicator::Messages;

// What a rank serves at a time.
constexpr uint64_t kRoundBytes = uint64_t{64} << 20;

// PeerReads knows a chunk by a list of numbers, so all of it goes after the origin.
PeerReads::Chunk question_for(const MarkedChunk& chunk, int server) {
  Coords numbers = chunk.key.second;
  numbers.insert(numbers.end(), {chunk.name.owner, chunk.name.id, chunk.address.value_or(0), chunk.size});
  return {server, chunk.key.first, std::move(numbers)};
}

MarkedChunk chunk_in(const PeerReads::Chunk& question) {
  const auto more = question.origin.end() - 4;
  return {{more[0], more[1]},
          {question.dataset, {question.origin.begin(), more}},
          more[2] != 0 ? std::optional(more[2]) : std::nullopt,
          more[3]};
}

// Each names the rank at its other end.
void put_request(Buffer& message, const MarkedChunk& chunk, int other) {
  const PeerReads::Chunk question = question_for(chunk, other);
  put(message, question.writer);
  put(message, question.dataset);
  put_bytes(message, bytes_of(question.origin));
}

std::vector<std::pair<int, MarkedChunk>> requests_in(ByteView message) {
  std::vector<std::pair<int, MarkedChunk>> requests;
  for (MessageReader reader(message); !reader.at_end();) {
    const PeerReads::Chunk question{reader.get<int>(), reader.get<Token>(), reader.get_coords()};
    requests.emplace_back(question.writer, chunk_in(question));
  }
  return requests;
}

}  // namespace

std::shared_ptr<RemoteChunks> RemoteChunks::meet(std::unique_ptr<Communicator> ranks, const Hosts& hosts,
                                                 const std::string& file, std::shared_ptr<engine::StagedReads> local) {
  const auto list_own = [&] {
    Buffer message;
    for (const auto& [owner, is_original] : hosts.is_leader ? local->owners_at_hand() : std::map<tiers::Owner, bool>())
      put(message, owner), put(message, is_original);
    return message;
  };
  const auto list_all = [&](const Messages& messages) {
    std::map<std::tuple<tiers::Owner, bool, int>, Server> servers;
    for (int host = 0; const std::vector<int>& here : ranks_by_host(hosts.of_rank)) {
      std::array<size_t, 2> turns{};
      for (MessageReader reader(messages[here.front()]); !reader.at_end();) {
        const auto owner = reader.get<tiers::Owner>();
        const bool is_copy = !reader.get<bool>();
        servers[{owner, is_copy, host}] = {owner, here[turns.at(is_copy ? 1 : 0)++ % here.size()], host};
      }
      ++host;
    }
    Buffer list;
    for (const auto& [order, server] : servers) put(list, server);
    return list;
  };
  auto remote = std::make_shared<RemoteChunks>();
  const Buffer list = ranks->consult_for_all(list_own, list_all);
  for (MessageReader reader(list); !reader.at_end();) remote->servers_.push_back(reader.get<Server>());
  try {
    remote->peers_ = std::make_shared<PeerReads>(file, *ranks, hosts);
  } catch (const std::runtime_error& error) {
    config::log_info("only collective reads of ", file, " reach the other hosts' tiers: ", error.what());
  }
  if (remote->peers_ && std::ranges::count(remote->servers_, ranks->rank(), &Server::rank) > 0)
    remote->peers_->serve([local](const PeerReads::Chunk& question) { return local->read(chunk_in(question), true); });
  remote->ranks_ = std::move(ranks);
  remote->hosts_ = hosts;
  remote->local_ = std::move(local);
  return remote;
}

void RemoteChunks::stop() noexcept {
  if (peers_) peers_->stop();
}

std::span<const RemoteChunks::Server> RemoteChunks::servers_of(tiers::Owner owner) const {
  return std::ranges::equal_range(servers_, owner, {}, &Server::owner);
}

bool RemoteChunks::is_remote(const engine::MarkerName& name) const {
  const std::span<const Server> servers = servers_of(name.owner);
  return !servers.empty() && std::ranges::count(servers, hosts_.own, &Server::host) == 0;
}

// Tells each rank what it is to receive, and then what to send.
Messages RemoteChunks::route(const Messages& requests) const {
  Messages receiving(requests.size());
  Messages sending(requests.size());
  std::vector<uint64_t> loads(requests.size());
  std::set<engine::MarkerName> served;
  for (int rank = 0; const Buffer& message : requests) {
    for (const auto& [server, chunk] : requests_in(message)) {
      if (!served.contains(chunk.name) && loads[server] >= kRoundBytes) continue;
      if (served.insert(chunk.name).second) loads[server] += chunk.size;
      put_request(receiving[rank], chunk, server);
      put_request(sending[server], chunk, rank);
    }
    ++rank;
  }
  Messages orders(requests.size());
  for (size_t rank = 0; rank < orders.size(); ++rank)
    put_bytes(orders[rank], receiving[rank]), orders[rank].append(sending[rank]);
  return orders;
}

// A chunk is sent with one more byte, which says whether it could be read.
void RemoteChunks::deliver_some(std::vector<MarkedChunk>& wanted) {
  const auto ask = [&] {
    Buffer message;
    for (const MarkedChunk& chunk : wanted) put_request(message, chunk, servers_of(chunk.name.owner).front().rank);
    return message;
  };
  const Buffer order = ranks_->consult(ask, std::bind_front(&RemoteChunks::route, this));
  std::map<engine::MarkerName, Buffer> sent;
  std::map<engine::MarkerName, Buffer> received;
  std::vector<Communicator::Outgoing> outgoing;
  std::vector<Communicator::Incoming> incoming;
  ranks_->agree([&] {
    MessageReader reader(order);
    for (const auto& [server, chunk] : requests_in(reader.get_bytes()))
      incoming.push_back({server, received[chunk.name] = Buffer(chunk.size + 1)});
    std::vector<MarkedChunk> served;
    for (const auto& [rank, chunk] : requests_in(reader.rest())) {
      const auto [message, is_new] = sent.try_emplace(chunk.name, chunk.size + 1);
      outgoing.push_back({rank, message->second});
      if (is_new) served.push_back(chunk);
    }
    engine::parallel_for(served.size(), [&](size_t i) {
      Buffer& message = sent.at(served[i].name);
      try {
        *std::ranges::copy(local_->read(served[i], true), message.data()).out = 1;
      } catch (const std::runtime_error& error) {
        config::log_warning("cannot serve another rank: ", error.what());
        std::ranges::fill(message, 0);
      }
    });
  });
  ranks_->transfer(outgoing, incoming);
  std::erase_if(wanted, [&](const MarkedChunk& chunk) { return received.contains(chunk.name); });
  for (auto& [name, message] : received) {
    const bool is_read = *(message.end() - 1) != 0;
    message.resize(message.size() - 1);
    if (is_read) delivered_[name] = std::move(message);
  }
}

void RemoteChunks::deliver(std::vector<MarkedChunk> wanted) {
  forget_delivered();
  while (ranks_->bitwise_or(wanted.empty() ? 0 : 1) != 0) deliver_some(wanted);
}

void RemoteChunks::ask_for(const MarkedChunk& chunk) try {
  if (peers_ && is_remote(chunk.name) && !delivered_.contains(chunk.name))
    peers_->ask(question_for(chunk, servers_of(chunk.name.owner).front().rank), 0);
} catch (const std::runtime_error& error) {
  config::log_info(error.what());
}

Buffer RemoteChunks::read(const MarkedChunk& chunk, bool exact) const {
  if (const auto found = delivered_.find(chunk.name); found != delivered_.end()) {
    Buffer bytes;
    bytes.append(found->second);
    return bytes;
  }
  try {
    if (!is_remote(chunk.name)) return local_->read(chunk, exact);
  } catch (const std::runtime_error& error) {
    config::log_info(error.what());  // this host may have had room for only some of the partner copies
  }
  for (const Server& server : peers_ ? servers_of(chunk.name.owner) : std::span<const Server>()) {
    try {
      if (server.host == hosts_.own) continue;
      const engine::WaitingForStorage waiting(true);
      peers_->ask(question_for(chunk, server.rank), 0);
      return peers_->answer(question_for(chunk, server.rank), 0);
    } catch (const std::runtime_error& error) {
      config::log_info(error.what());
    }
  }
  return local_->read(chunk, exact);
}

}  // namespace hcompress::vol
