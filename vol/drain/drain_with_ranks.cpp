// Each chunk gets one owner, who merges the others' partial writes into it and writes it. Then all ranks index all the
// chunks, as parallel HDF5 needs. A close of new datasets is spared that: the first rank places and indexes them alone.
#include <algorithm>

#include "vol/chunks/pipeline.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/drain/filling.h"
#include "vol/drain/room.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

using Messages = Communicator::Messages;

Buffer announce(const File& file) {
  Buffer own;
  for (const auto& [token, dataset] : file.dirty) {
    announce_dataset(own, {token, dataset->geometry.chunk_bytes(), dataset->geometry.dims.size()},
                     dataset->pending.size());
    for (const auto& [origin, chunk] : dataset->pending)
      announce_chunk(own, origin,
                     {chunk.whole ? 1U : 0U, chunk.whole_stamp, chunk.newest_stamp, chunk.partial_bytes()});
  }
  return own;
}

const engine::Prefill::Room& room_of(const PendingChunk& chunk) {
  static const engine::Prefill::Room none;
  return chunk.room ? *chunk.room : none;
}

class RanksDrain {
 public:
  // All the ranks are here when this returns, so none is reading.
  RanksDrain(File& file, bool is_in_haste) : file_(file), ranks_(*file.ranks->communicator), is_in_haste_(is_in_haste) {
    DrainPlan plan;
    const Buffer own = ranks_.consult(
        [&] { return announce(file); },
        [&](const Messages& all) { return std::move((plan = plan_drain(all, file.ranks->hosts.of_rank)).tasks); });
    outline_ = Outline::decode(ranks_.from(0, plan.outline.encode()));
    tasks_ = decode_tasks(own, outline_);
    incomplete_ = std::move(plan.incomplete);
  }

  void run(bool is_last, const std::function<void()>& write_back) {
    for (const PlannedDataset& dataset : outline_.datasets)
      Session::current().cache.erase({file_.number, dataset.token});
    if (is_last && may_index_alone()) return index_alone(write_back);
    if (needs_data_out_of_sight()) fill_all(file_);
    index_together();
    write_back();
  }

  uint64_t prefilled_bytes() const { return prefilled_bytes_; }

 private:
  using Round = std::span<const Task>;

  bool is_own(const Task& task) const { return task.owner == ranks_.rank(); }
  const Token& token_of(uint32_t dataset) const { return outline_.datasets[dataset].token; }
  // Null unless this rank has written to it.
  Dataset* written(uint32_t dataset) const { return file_.dirty.find(token_of(dataset)).get(); }
  PendingChunk& pending(const Task& task) const { return written(task.dataset)->pending.at(task.origin); }

  // Or a later job that reads as this one wrote would need another host's tiers.
  bool is_urgent(const Task& task) const { return task.spans_hosts && !file_.ranks->hosts.are_tiers_shared; }

  Round tasks_of(uint32_t round) const {
    const auto [first, end] = std::ranges::equal_range(tasks_, round, {}, &Task::round);
    return {first, end};
  }

  // Room that is free would stay so.
  bool may_index_alone() const {
    const auto is_empty = [&](const PlannedDataset& one) {
      return file_.ranks->empty_datasets.all.contains(one.token);
    };
    return !outline_.datasets.empty() && std::ranges::all_of(outline_.datasets, is_empty) && file_.space.steers() &&
           file_.space.holes().bytes() == 0 && !file_.on_disk.has_freed_room() && !file_.on_disk.has_deleted();
  }

  // Partial writes are merged into the chunk's last version, which may be in a tier that their owner cannot see.
  bool needs_data_out_of_sight() {
    if (!file_.ranks->has_queued_chunks || file_.ranks->hosts.sees_all_tiers) return false;
    const auto is_here = [&](const Task& task) {
      return !is_own(task) && file_.queue().contains({token_of(task.dataset), task.origin});
    };
    return ranks_.bitwise_or(
               std::ranges::any_of(decode_tasks(ranks_.from(0, incomplete_), outline_), is_here) ? 1 : 0) != 0;
  }

  // By sender.
  std::map<int, Buffer> send_partials_to_owners(Round round) {
    std::map<int, Buffer> sent;
    std::map<int, Buffer> received;
    std::vector<Communicator::Outgoing> outgoing;
    std::vector<Communicator::Incoming> incoming;
    ranks_.agree([&] {
      std::map<int, uint64_t> sizes;
      for (const Task& task : round) {
        if (!is_own(task)) pending(task).put_partials(sent[task.owner]);
        for (const auto& [rank, bytes] : task.senders) sizes[static_cast<int>(rank)] += sizeof(uint64_t) + bytes;
      }
      for (const auto& [rank, message] : sent) outgoing.push_back({rank, message});
      for (const auto& [rank, size] : sizes) incoming.push_back({rank, received[rank] = Buffer(size)});
    });
    ranks_.transfer(outgoing, incoming);
    return received;
  }

  // The result is staged before the old chunk is freed, so that a failed drain can be repeated.
  void merge(Round round, const std::map<int, Buffer>& received) {
    std::map<int, MessageReader> messages(received.begin(), received.end());
    Pipeline pipeline;
    for (const Task& task : round) {
      if (!is_own(task)) continue;
      const Dataset* dataset = written(task.dataset);
      const size_t raw_size = dataset->geometry.chunk_bytes();
      const auto source = std::make_shared<ChunkSource>(*dataset, &pending(task));
      for (const Task::Sender& sender : task.senders)
        source->add_log(messages.at(static_cast<int>(sender.rank)).get_bytes());
      if (const engine::Staged* finished = source->finished()) {
        if (is_in_haste_ || !finished->may_shrink()) continue;
        pipeline.add(raw_size, [this, finished] { file_.staging->stager().compress_harder(*finished, true); }, [] {});
        continue;
      }
      if (const auto opened = opened_.find(task.dataset); opened != opened_.end())
        source->add_file(opened->second.get(), task.origin);
      const auto merged = std::make_shared<engine::Staged>();
      pipeline.add(
          raw_size,
          [this, source, merged, dataset] { *merged = file_.staging->stage(source->assemble(), dataset->coding); },
          [this, &task, merged] {
            pending(task).replace(std::make_shared<StagedChunk>(std::move(*merged)), task.newest_stamp);
          });
    }
    pipeline.finish();
  }

  Buffer sizes_of_own(Round tasks) const {
    Buffer list;
    for (const Task& task : tasks) {
      if (!is_own(task)) continue;
      const engine::Staged& staged = pending(task).whole->get();
      put_sized(list, {task.dataset, task.origin, static_cast<uint32_t>(staged.freeze()), staged.overflow() > 0,
                       is_urgent(task), room_of(pending(task)).address});
    }
    return list;
  }

  // On the first rank.
  std::vector<uint64_t> alignments_of(const Messages& lists) const {
    const Hosts& hosts = file_.ranks->hosts;
    return alignments(lists, outline_, hosts.of_rank, hosts.count > 1 ? tiers::stripe_size(file_.path()) : 0);
  }

  void index_together() {
    std::set<Token> empty;
    for (const PlannedDataset& dataset : outline_.datasets) {
      if (file_.ranks->empty_datasets.all.contains(dataset.token)) empty.insert(dataset.token);
      file_.ranks->empty_datasets.forget(dataset.token);
    }
    for (uint32_t round = 0; const Outline::Batch& batch : outline_.batches) {
      // Also where the program has them open, so that the ranks read the same metadata.
      ranks_.agree([&] {
        for (uint32_t dataset = batch.first_dataset; dataset < batch.end_dataset; ++dataset)
          opened_.try_emplace(dataset, file_.handles.front(), token_of(dataset));
      });
      for (; round < batch.end_round; ++round) index_round(tasks_of(round), empty);
      ranks_.agree([&] {
        for (auto& [index, dataset] : opened_) dataset.close();
      });
      opened_.clear();
    }
  }

  void index_round(Round round, const std::set<Token>& empty) {
    const std::map<int, Buffer> received = send_partials_to_owners(round);
    const auto join = [&](const Messages& lists) {
      Buffer joined;
      for (int rank = 0; const uint64_t alignment : alignments_of(lists)) {
        if (!lists[rank].empty()) put(joined, rank), put(joined, alignment), put_bytes(joined, lists[rank]);
        ++rank;
      }
      return joined;
    };
    const Buffer joined = ranks_.consult_for_all([&] { return merge(round, received), sizes_of_own(round); }, join);
    std::vector<std::pair<uint32_t, Coords>> in_memory;  // on any rank
    ranks_.agree([&] {
      for (MessageReader reader(joined); !reader.at_end();) {
        const bool is_own = reader.get<int>() == ranks_.rank();
        auto alignment = reader.get<uint64_t>();
        for_each_sized(reader.get_bytes(), outline_, [&](const SizedChunk& chunk) {
          const auto& [token, raw_size, axes] = outline_.datasets[chunk.dataset];
          Dataset* dataset = is_own ? written(chunk.dataset) : nullptr;
          reserve(file_, opened_.at(chunk.dataset).get(), {token, chunk.origin, chunk.size, raw_size}, dataset,
                  is_own ? &dataset->pending.at(chunk.origin).whole->get() : nullptr,
                  {chunk.address == 0 ? std::exchange(alignment, 1) : 1, empty.contains(token), chunk.is_urgent,
                   chunk.address, is_own && room_of(dataset->pending.at(chunk.origin)).is_written});
          if (is_own && chunk.address != 0) prefilled_bytes_ += chunk.size;
          if (chunk.is_in_memory) in_memory.emplace_back(chunk.dataset, chunk.origin);
        });
      }
    });
    if (in_memory.empty()) return;
    fill_urgent(file_);
    for (const auto& [dataset, origin] : in_memory) {
      if (Dataset* own = written(dataset)) own->pending.erase(origin);
    }
  }

  // Nothing is filled until all is merged, so what finds no room in the tiers has to wait elsewhere.
  void merge_all() {
    uint64_t overflow = 0;
    for (uint32_t round = 0; round < outline_.batches.back().end_round; ++round) {
      const std::map<int, Buffer> received = send_partials_to_owners(tasks_of(round));
      ranks_.agree([&] {
        merge(tasks_of(round), received);
        for (const Task& task : tasks_of(round)) {
          if (!is_own(task)) continue;
          const engine::Staged& staged = pending(task).whole->get();
          overflow += staged.overflow();
          if (overflow > kRoundBytes) file_.staging->stager().spill(staged);
        }
      });
    }
  }

  void index_alone(const std::function<void()>& write_back) {
    struct Place {
      uint64_t start, end, raw_bytes, stored_bytes;
    };
    merge_all();
    const uint64_t old_end = file_.allocator.size();
    FileLayout layout;
    const auto place_all = [&](const Messages& lists) {
      layout = lay_out(lists, outline_, alignments_of(lists), std::max(old_end, file_.space.committed_size()));
      Messages places(lists.size());
      for (size_t rank = 0; rank < places.size(); ++rank)
        put(places[rank], Place{layout.starts[rank], layout.end, layout.raw_bytes, layout.stored_bytes});
      return places;
    };
    const auto place = load<Place>(ranks_.consult([&] { return sizes_of_own(tasks_); }, place_all).data());

    // Should this fail, the next drain has all ranks index the chunks.
    file_.ranks->empty_datasets.forget_all();
    file_.ranks->unindexed = std::move(layout.datasets);
    file_.ranks->has_queued_chunks = true;
    try {
      ranks_.agree([&] { queue_own(place.start), file_.allocator.set_size(place.end); });
      write_back();
    } catch (...) {
      for (const Task& task : tasks_) file_.queue().withdraw({token_of(task.dataset), task.origin});
      if (std::exchange(file_.ranks->unindexed, std::nullopt)) file_.allocator.set_size(old_end);
      throw;
    }
    file_.filter_use.note_chunk({}, place.raw_bytes, 0, place.stored_bytes);
  }

  void queue_own(uint64_t address) {
    for (const Task& task : tasks_) {
      if (!is_own(task)) continue;
      const engine::Staged& staged = pending(task).whole->get();
      const engine::Prefill::Room& room = room_of(pending(task));
      file_.queue().add({written(task.dataset)->record, task.origin, room.address != 0 ? room.address : address, staged,
                         false, is_urgent(task), room.is_written});
      (room.address != 0 ? prefilled_bytes_ : address) += staged.freeze();
    }
  }

  File& file_;
  Communicator& ranks_;
  const bool is_in_haste_;
  Outline outline_;
  std::vector<Task> tasks_;
  Buffer incomplete_;  // on the first rank
  std::map<uint32_t, OpenedDataset> opened_;
  uint64_t prefilled_bytes_ = 0;
};

}  // namespace

// Each rank keeps what it wrote until all can read it: should the write-back fail, the next drain starts over.
void drain_with_ranks(File& file, bool is_in_haste, bool is_last, const std::function<void()>& write_back) {
  RanksDrain drain(file, is_in_haste);
  const PeerReads::Hold held = file.ranks->peers->hold();
  if (!is_last) share_probe(file, 0);
  file.ranks->has_prefilled = false;
  try {
    drain.run(is_last, write_back);
  } catch (...) {
    file.ranks->prefill->give_up();  // the index may have had that room, and freed it
    throw;
  }
  file.ranks->prefill->clear(drain.prefilled_bytes());
  file.dirty.clear();
  file.together([&] {
    file.ranks->log.clear();
    file.ranks->peers->clear();
  });
}

void share_probe(File& file, uint64_t more_bytes) {
  Ranks& ranks = *file.ranks;
  const uint64_t each = (ranks.probe.expected_bytes += more_bytes) / ranks.communicator->size();
  if (ranks.probe.is_done || (more_bytes > 0 && each < engine::kWrittenBeforeProbe)) return;
  engine::SystemMonitor& monitor = file.staging->stager().tier_writer().monitor();
  const double measured = file.is_first_rank() ? monitor.probe_if_worthwhile(each) : 0;
  const uint64_t bandwidth = ranks.communicator->reduce(static_cast<uint64_t>(measured), Communicator::Reduction::max);
  ranks.probe.is_done = bandwidth > 0;
  // The ranks of a host share its way there. Those that wait for a core compress more slowly too.
  monitor.assume_destination(bandwidth > 0 ? static_cast<double>(bandwidth) / ranks.hosts.running_here
                                           : engine::kUnknownDestinationBandwidth);
}

// HDF5 would have every rank rewrite each chunk that the new border cuts, while others still read it. So those chunks
// are staged, deleted with the rest, and written anew.
void shrink_with_ranks(const Access& access, const Coords& extent) {
  File& file = access.file;
  Dataset& dataset = *access.dataset;
  const Geometry& geometry = dataset.geometry;
  Communicator& ranks = *file.ranks->communicator;
  drain(file);
  file.ranks->empty_datasets.forget(dataset.key.token);

  const std::vector<Coords> cut = geometry.chunks_cut_by(extent);
  std::map<Coords, PendingChunk> kept;
  ranks.agree([&] {
    for (size_t index = ranks.rank(); index < cut.size(); index += ranks.size()) {
      ChunkSource source(dataset, nullptr);
      source.add_file(access.handle, cut[index]);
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
