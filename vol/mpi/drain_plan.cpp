#include "vol/mpi/drain_plan.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

// Each is open during its batch. And the next batch uses the same memory again, which is cheaper than more.
constexpr size_t kMostDatasetsInBatch = 32;
// So that the padding is a thirtieth of the file at most, on average.
constexpr uint64_t kLeastStripesOfHost = 16;

struct Contributor : Contribution {
  int rank;
};

struct AnnouncedDataset {
  PlannedDataset description{};
  std::map<Coords, std::vector<Contributor>> chunks;
};

std::map<Token, AnnouncedDataset> read_announcements(const Communicator::Messages& announcements) {
  std::map<Token, AnnouncedDataset> datasets;
  for (int rank = 0; const Buffer& announcement : announcements) {
    for (MessageReader reader(announcement); !reader.at_end();) {
      const auto description = reader.get<PlannedDataset>();
      AnnouncedDataset& dataset = datasets[description.token];
      dataset.description = description;
      for (auto count = reader.get<uint64_t>(); count > 0; --count) {
        // Ranks tend to follow each other through a dataset.
        const auto chunk = dataset.chunks.try_emplace(dataset.chunks.end(), reader.get_coords(description.axes));
        chunk->second.push_back({reader.get<Contribution>(), rank});
      }
    }
    ++rank;
  }
  return datasets;
}

void put_task(Buffer& message, const Task& task, bool is_for_owner) {
  put(message, task.round);
  put(message, task.dataset);
  message.append(bytes_of(task.origin));
  put(message, task.owner);
  put(message, task.spans_hosts);
  put(message, task.newest_stamp);
  put_bytes(message, is_for_owner ? bytes_of(task.senders) : ByteView());
}

class Planner {
 public:
  explicit Planner(const std::vector<int>& host_of_rank) : host_of_rank_(host_of_rank), loads_(host_of_rank.size()) {
    plan_.tasks.resize(host_of_rank.size());
  }

  void add(const AnnouncedDataset& dataset) {
    auto& [datasets, batches] = plan_.outline;
    const auto index = static_cast<uint32_t>(datasets.size());
    if (index % kMostDatasetsInBatch == 0) {
      first_round_ = batches.empty() ? 0 : batches.back().end_round;
      batches.push_back({index, index, first_round_});
    }
    datasets.push_back(dataset.description);
    ++batches.back().end_dataset;
    for (const auto& [origin, contributors] : dataset.chunks)
      assign({0, index, origin}, dataset.description.raw_size, contributors);
  }

  DrainPlan finish() { return std::move(plan_); }

 private:
  struct Load {
    uint64_t total = 0;
    uint32_t first_with_room = 0;
    std::vector<uint64_t> by_round;

    bool is_full(uint32_t round) const { return round < by_round.size() && by_round[round] >= kRoundBytes; }
  };
  using Costs = std::vector<std::pair<int, uint64_t>>;  // by rank

  void assign(Task task, uint64_t raw_size, const std::vector<Contributor>& contributors) {
    // The newest whole version replaces all before it. Without one, the most data stays where it is, and among equals
    // the work is spread.
    const Contributor& owner = *std::ranges::max_element(contributors, {}, [&](const Contributor& one) {
      return std::tuple(one.has_whole, one.whole_stamp, one.partial_bytes, ~loads_[one.rank].total);
    });
    task.owner = owner.rank;
    task.newest_stamp = owner.newest_stamp;
    Costs costs{{owner.rank, raw_size}};
    for (const Contributor& other : contributors) {
      if (&other == &owner || other.partial_bytes == 0 || other.newest_stamp < owner.whole_stamp) continue;
      task.senders.push_back({other.rank, other.partial_bytes});
      task.spans_hosts |= host_of_rank_[other.rank] != host_of_rank_[owner.rank];
      task.newest_stamp = std::max(task.newest_stamp, other.newest_stamp);
      costs.front().second += other.partial_bytes;
      costs.emplace_back(other.rank, other.partial_bytes);
    }
    task.round = take_round(costs);
    for (const auto& [rank, cost] : costs) put_task(plan_.tasks[rank], task, rank == owner.rank);
    if (owner.has_whole == 0) put_task(plan_.incomplete, task, false);
  }

  // The first in which all have room. Were a rank's rounds to only go up, each would start where its neighbour ends.
  uint32_t take_round(const Costs& costs) {
    uint32_t round = first_round_;
    for (const auto& [rank, cost] : costs) round = std::max(round, loads_[rank].first_with_room);
    while (std::ranges::any_of(costs, [&](const auto& one) { return loads_[one.first].is_full(round); })) ++round;
    for (const auto& [rank, cost] : costs) {
      Load& load = loads_[rank];
      load.by_round.resize(std::max<size_t>(load.by_round.size(), round + 1));
      load.by_round[round] += cost;
      load.total += cost;
      load.first_with_room = std::max(load.first_with_room, first_round_);
      while (load.is_full(load.first_with_room)) ++load.first_with_room;
    }
    uint32_t& end = plan_.outline.batches.back().end_round;
    end = std::max(end, round + 1);
    return round;
  }

  const std::vector<int>& host_of_rank_;
  DrainPlan plan_;
  std::vector<Load> loads_;
  uint32_t first_round_ = 0;
};

}  // namespace

void announce_dataset(Buffer& announcement, const PlannedDataset& dataset, uint64_t chunks) {
  put(announcement, dataset);
  put(announcement, chunks);
}

void announce_chunk(Buffer& announcement, const Coords& origin, const Contribution& contribution) {
  announcement.append(bytes_of(origin));
  put(announcement, contribution);
}

Buffer Outline::encode() const {
  Buffer message;
  put_bytes(message, bytes_of(datasets));
  put_bytes(message, bytes_of(batches));
  return message;
}

Outline Outline::decode(ByteView message) {
  MessageReader reader(message);
  return {reader.get_list<PlannedDataset>(), reader.get_list<Batch>()};
}

std::vector<Task> decode_tasks(ByteView message, const Outline& outline) {
  std::vector<Task> tasks;
  for (MessageReader reader(message); !reader.at_end();) {
    Task& task = tasks.emplace_back();
    task.round = reader.get<uint32_t>();
    task.dataset = reader.get<uint32_t>();
    task.origin = reader.get_coords(outline.datasets.at(task.dataset).axes);
    task.owner = reader.get<int>();
    task.spans_hosts = reader.get<bool>();
    task.newest_stamp = reader.get<Stamp>();
    task.senders = reader.get_list<Task::Sender>();
  }
  std::ranges::stable_sort(tasks, {}, &Task::round);
  return tasks;
}

DrainPlan plan_drain(const Communicator::Messages& announcements, const std::vector<int>& host_of_rank) {
  Planner planner(host_of_rank);
  for (const auto& [token, dataset] : read_announcements(announcements)) planner.add(dataset);
  return planner.finish();
}

void put_sized(Buffer& list, const SizedChunk& chunk) {
  put(list, chunk.dataset);
  list.append(bytes_of(chunk.origin));
  put(list, chunk.size);
  put(list, chunk.is_in_memory);
  put(list, chunk.is_urgent);
  put(list, chunk.address);
}

void for_each_sized(ByteView list, const Outline& outline, const std::function<void(SizedChunk&)>& visit) {
  SizedChunk chunk;
  for (MessageReader reader(list); !reader.at_end();) {
    chunk.dataset = reader.get<uint32_t>();
    chunk.origin = reader.get_coords(outline.datasets.at(chunk.dataset).axes);
    chunk.size = reader.get<uint32_t>();
    chunk.is_in_memory = reader.get<bool>();
    chunk.is_urgent = reader.get<bool>();
    chunk.address = reader.get<uint64_t>();
    visit(chunk);
  }
}

std::vector<uint64_t> alignments(const std::vector<uint64_t>& bytes_of_rank, const std::vector<int>& host_of_rank,
                                 uint64_t stripe) {
  std::vector<uint64_t> by_rank(bytes_of_rank.size(), 1);
  if (stripe == 0) return by_rank;
  // Of the ranks with chunks that have followed each other on one host.
  std::optional<size_t> first;
  uint64_t bytes = 0;
  for (size_t rank = 0; rank < by_rank.size(); ++rank) {
    if (bytes_of_rank[rank] == 0) continue;
    if (!first || host_of_rank[*first] != host_of_rank[rank]) first = rank, bytes = 0;
    bytes += bytes_of_rank[rank];
    if (bytes >= kLeastStripesOfHost * stripe) by_rank[*first] = stripe;
  }
  return by_rank;
}

std::vector<uint64_t> alignments(const Communicator::Messages& lists, const Outline& outline,
                                 const std::vector<int>& host_of_rank, uint64_t stripe) {
  std::vector<uint64_t> bytes(lists.size());
  for (size_t rank = 0; stripe > 0 && rank < lists.size(); ++rank)
    for_each_sized(lists[rank], outline,
                   [&](const SizedChunk& chunk) { bytes[rank] += chunk.address == 0 ? chunk.size : 0; });
  return alignments(bytes, host_of_rank, stripe);
}

FileLayout lay_out(const Communicator::Messages& lists, const Outline& outline, const std::vector<uint64_t>& alignments,
                   uint64_t file_end) {
  FileLayout layout;
  layout.end = file_end;
  for (const PlannedDataset& dataset : outline.datasets) layout.datasets.push_back({dataset.token, {}});
  for (size_t rank = 0; rank < lists.size(); ++rank) {
    layout.end = divide_up(layout.end, alignments[rank]) * alignments[rank];
    layout.starts.push_back(layout.end);
    for_each_sized(lists[rank], outline, [&](SizedChunk& chunk) {
      const uint64_t address = chunk.address != 0 ? chunk.address : std::exchange(layout.end, layout.end + chunk.size);
      layout.datasets[chunk.dataset].chunks.push_back({std::move(chunk.origin), address, chunk.size});
      layout.raw_bytes += outline.datasets[chunk.dataset].raw_size;
      layout.stored_bytes += chunk.size;
    });
  }
  // In this order HDF5 fills the nodes of an index.
  for (PlacedDataset& dataset : layout.datasets) std::ranges::sort(dataset.chunks, {}, &PlacedChunk::origin);
  return layout;
}

}  // namespace hcompress::vol
