// Every rank learns what all have staged and gives each chunk the same owner, who merges the others' partial writes
// into it and writes it. All of them index all the chunks.
#include <algorithm>
#include <tuple>

#include "vol/chunks/pipeline.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/drain/room.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

// What a rank holds in memory during one round. The same on every rank.
constexpr uint64_t kRoundBytes = uint64_t{64} << 20;
// Each is open during its round. And the next round uses the same memory again, which is cheaper than more.
constexpr size_t kMostDatasetsInRound = 32;

struct Contribution {
  int32_t rank;
  uint32_t has_whole;
  Stamp whole_stamp;
  Stamp newest_stamp;
  uint64_t partial_bytes;
};

struct AnnouncedDataset {
  uint64_t raw_size = 0;  // of a chunk
  std::map<Coords, std::vector<Contribution>> chunks;
};

struct Assignment {
  const Token* dataset;
  const Coords* origin;
  uint64_t raw_size;
  int owner;
  Stamp newest_stamp;
  std::vector<int> senders;
};

struct StagedSize {
  uint64_t size;
  uint64_t overflow;
};

using Round = std::vector<Assignment>;

std::map<Token, AnnouncedDataset> announce(const File& file) {
  Communicator& ranks = *file.ranks->communicator;
  Buffer own;
  ranks.agree([&] {
    for (const auto& [token, dataset] : file.dirty) {
      put(own, token);
      put<uint64_t>(own, dataset->geometry.chunk_bytes());
      put<uint64_t>(own, dataset->pending.size());
      for (const auto& [origin, chunk] : dataset->pending) {
        put_bytes(own, bytes_of(origin));
        put(own, Contribution{ranks.rank(), chunk.whole ? 1U : 0U, chunk.whole_stamp, chunk.newest_stamp,
                              chunk.partial_bytes()});
      }
    }
  });

  std::map<Token, AnnouncedDataset> datasets;
  for (const Buffer& message : ranks.all_gather(own)) {
    for (MessageReader reader(message); !reader.at_end();) {
      AnnouncedDataset& dataset = datasets[reader.get<Token>()];
      dataset.raw_size = reader.get<uint64_t>();
      for (auto count = reader.get<uint64_t>(); count > 0; --count) {
        std::vector<Contribution>& contributions = dataset.chunks[reader.get_coords()];
        contributions.push_back(reader.get<Contribution>());
      }
    }
  }
  return datasets;
}

// Pieces are merged into the chunk's last version, which may be in a tier that their owner cannot see.
bool needs_data_out_of_sight(const File& file, const std::map<Token, AnnouncedDataset>& datasets) {
  if (!file.ranks->has_queued_chunks || file.ranks->see_all_tiers) return false;
  bool is_needed_elsewhere = false;
  const auto is_other = [own = file.ranks->communicator->rank()](const Contribution& one) { return one.rank != own; };
  for (const auto& [token, dataset] : datasets) {
    for (const auto& [origin, contributions] : dataset.chunks) {
      is_needed_elsewhere |= std::ranges::none_of(contributions, &Contribution::has_whole) &&
                             std::ranges::any_of(contributions, is_other) && file.queue().contains({token, origin});
    }
  }
  return file.ranks->communicator->bitwise_or(is_needed_elsewhere ? 1 : 0) != 0;
}

// Small datasets share a round, and so its collective calls and the ranks' threads.
class RoundPlanner {
 public:
  explicit RoundPlanner(int rank_count) : load_(rank_count) {}

  void add(const Token& token, const AnnouncedDataset& dataset) {
    if (++datasets_ % kMostDatasetsInRound == 0) first_round_ = rounds_.size();
    for (const auto& [origin, contributions] : dataset.chunks)
      assign({&token, &origin, dataset.raw_size, 0, 0, {}}, contributions);
  }

  std::vector<Round> finish() {
    std::erase_if(rounds_, [](const Round& round) { return round.empty(); });
    return std::move(rounds_);
  }

 private:
  void assign(Assignment chunk, const std::vector<Contribution>& contributions) {
    // The newest whole version replaces all before it. Without one, the most data stays where it is, and among equals
    // the work is spread.
    const Contribution& owner = *std::ranges::max_element(contributions, {}, [&](const Contribution& one) {
      return std::tuple(one.has_whole, one.whole_stamp, one.partial_bytes, ~load_[one.rank]);
    });
    chunk.owner = owner.rank;
    chunk.newest_stamp = owner.newest_stamp;
    std::vector<std::pair<int, uint64_t>> costs{{owner.rank, chunk.raw_size}};
    for (const Contribution& other : contributions) {
      if (&other == &owner || other.partial_bytes == 0 || other.newest_stamp < owner.whole_stamp) continue;
      chunk.senders.push_back(other.rank);
      chunk.newest_stamp = std::max(chunk.newest_stamp, other.newest_stamp);
      costs.front().second += other.partial_bytes;
      costs.emplace_back(other.rank, other.partial_bytes);
    }

    uint64_t round = first_round_;
    for (const auto& [rank, cost] : costs) round = std::max(round, load_[rank] / kRoundBytes);
    for (const auto& [rank, cost] : costs) load_[rank] = std::max(load_[rank], round * kRoundBytes) + cost;
    if (round >= rounds_.size()) rounds_.resize(round + 1);
    rounds_[round].push_back(std::move(chunk));
  }

  std::vector<uint64_t> load_;
  std::vector<Round> rounds_;
  size_t datasets_ = 0;
  size_t first_round_ = 0;
};

class RoundDrain {
 public:
  RoundDrain(File& file, const Round& round) : file_(file), ranks_(*file.ranks->communicator), round_(round) {}

  void run(bool is_in_haste) {
    // Also where the program has them open, so that the ranks read the same metadata.
    ranks_.agree([&] {
      for (const Assignment& chunk : round_) opened_.try_emplace(*chunk.dataset, file_.handles.front(), *chunk.dataset);
    });
    const std::vector<Buffer> received = send_partials_to_owners();
    Buffer own_sizes;
    ranks_.agree([&] {
      merge(received, is_in_haste);
      for (const Assignment& chunk : round_) {
        if (!is_own(chunk)) continue;
        const engine::Staged& staged = pending(chunk).whole->get();
        put(own_sizes, StagedSize{staged.freeze(), staged.overflow()});
      }
    });
    const std::vector<Buffer> sizes = ranks_.all_gather(own_sizes);
    std::vector<const Assignment*> in_memory;
    ranks_.agree([&] { in_memory = reserve_all(sizes); });
    ranks_.agree([&] {
      for (auto& [token, dataset] : opened_) dataset.close();
    });
    if (in_memory.empty()) return;
    fill_urgent(file_);
    for (const Assignment* chunk : in_memory) {
      if (Dataset* dataset = written(*chunk)) dataset->pending.erase(*chunk->origin);
    }
  }

 private:
  bool is_own(const Assignment& chunk) const { return chunk.owner == ranks_.rank(); }
  void* handle(const Assignment& chunk) const { return opened_.at(*chunk.dataset).get(); }
  PendingChunk& pending(const Assignment& chunk) { return written(chunk)->pending.at(*chunk.origin); }

  // Null unless this rank has written to it.
  Dataset* written(const Assignment& chunk) const { return file_.dirty.find(*chunk.dataset).get(); }

  std::vector<Buffer> send_partials_to_owners() {
    if (std::ranges::all_of(round_, [](const Assignment& chunk) { return chunk.senders.empty(); })) return {};
    std::vector<Buffer> messages(ranks_.size());
    ranks_.agree([&] {
      for (const Assignment& chunk : round_) {
        if (std::ranges::count(chunk.senders, ranks_.rank()) > 0) pending(chunk).put_partials(messages[chunk.owner]);
      }
    });
    return ranks_.exchange(messages);
  }

  // The result is staged before the old chunk is freed, so that a failed drain can be repeated.
  void merge(const std::vector<Buffer>& received, bool is_in_haste) {
    std::vector<MessageReader> messages(received.begin(), received.end());
    Pipeline pipeline;
    for (const Assignment& chunk : round_) {
      if (!is_own(chunk)) continue;
      const Dataset* dataset = written(chunk);
      const auto source = std::make_shared<ChunkSource>(dataset->geometry, &pending(chunk));
      for (const int sender : chunk.senders) source->add_log(messages[sender].get_bytes());
      if (const engine::Staged* finished = source->finished()) {
        if (is_in_haste || !finished->may_shrink()) continue;
        pipeline.add(
            chunk.raw_size, [this, finished] { file_.staging->stager().compress_harder(*finished, true); }, [] {});
        continue;
      }
      source->add_file(*dataset, handle(chunk), *chunk.origin);
      const auto merged = std::make_shared<engine::Staged>();
      pipeline.add(
          chunk.raw_size,
          [this, source, merged, dataset] { *merged = file_.staging->stage(source->assemble(), dataset->coding); },
          [this, &chunk, merged] {
            pending(chunk).replace(std::make_shared<StagedChunk>(std::move(*merged)), chunk.newest_stamp);
          });
    }
    pipeline.finish();
  }

  // Gives the chunks that no tier had room for, on any rank.
  std::vector<const Assignment*> reserve_all(const std::vector<Buffer>& sizes) {
    std::vector<MessageReader> size_of(sizes.begin(), sizes.end());
    std::vector<const Assignment*> in_memory;
    for (const Assignment& chunk : round_) {
      const auto [size, overflow] = size_of[chunk.owner].get<StagedSize>();
      const engine::Staged* own = is_own(chunk) ? &pending(chunk).whole->get() : nullptr;
      reserve(file_, handle(chunk), *chunk.dataset, *chunk.origin, size, chunk.raw_size, written(chunk), own);
      if (overflow > 0) in_memory.push_back(&chunk);
    }
    return in_memory;
  }

  File& file_;
  Communicator& ranks_;
  const Round& round_;
  std::map<Token, OpenedDataset> opened_;
};

}  // namespace

// Each rank keeps what it wrote until all can read it: should the write-back fail, the next drain starts over.
void drain_with_ranks(File& file, bool is_in_haste, const std::function<void()>& write_back) {
  const std::map<Token, AnnouncedDataset> announced = announce(file);
  // All the ranks are here now, so none is reading.
  const PeerReads::Hold held = file.ranks->peers->hold();
  if (needs_data_out_of_sight(file, announced)) fill_all(file);
  RoundPlanner planner(file.ranks->communicator->size());
  for (const auto& [token, dataset] : announced) {
    Session::current().cache.erase({file.number, token});
    planner.add(token, dataset);
  }
  for (const Round& round : planner.finish()) RoundDrain(file, round).run(is_in_haste);
  write_back();
  file.dirty.clear();
  file.together([&] {
    file.ranks->log.clear();
    file.ranks->peers->clear();
  });
}

// HDF5 would have every rank rewrite each chunk that the new border cuts, while others still read it. So those chunks
// are staged, deleted with the rest, and written anew.
void shrink_with_ranks(const Access& access, const Coords& extent) {
  File& file = access.file;
  Dataset& dataset = *access.dataset;
  const Geometry& geometry = dataset.geometry;
  Communicator& ranks = *file.ranks->communicator;
  drain(file);

  const std::vector<Coords> cut = geometry.chunks_cut_by(extent);
  std::map<Coords, PendingChunk> kept;
  ranks.agree([&] {
    for (size_t index = ranks.rank(); index < cut.size(); index += ranks.size()) {
      ChunkSource source(geometry, nullptr);
      source.add_file(dataset, access.handle, cut[index]);
      if (!source.exists()) continue;
      Buffer elements = source.assemble();
      geometry.fill_outside(cut[index], extent, elements);
      engine::Staged staged = file.staging->stage(elements, dataset.coding);
      if (staged.overflow() > 0) file.staging->stager().spill(staged);
      kept[cut[index]].replace(std::make_shared<StagedChunk>(std::move(staged)), 0);
    }
  });

  Coords whole_chunks = geometry.dims;
  for (size_t axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] < geometry.dims[axis]) whole_chunks[axis] = extent[axis] - extent[axis] % geometry.chunk[axis];
  }
  file.on_disk.note_freeing();
  ranks.agree([&] { set_extent(access.handle, whole_chunks); });
  ranks.agree([&] { set_extent(access.handle, extent); });
  dataset.geometry.dims = extent;
  dataset.pending = std::move(kept);
  file.dirty.add(access.dataset);
  drain(file);
}

}  // namespace hcompress::vol
