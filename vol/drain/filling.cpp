#include "vol/drain/filling.h"

#include "vol/drain/checkpoint.h"
#include "vol/mpi/drain_plan.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

constexpr size_t kLeastPrefilledBytes = size_t{4} << 20;
// A file with more holes than this share of it has its chunks go there instead.
constexpr uint64_t kMostHolesShare = 16;

// The same on all ranks.
bool may_prefill(const File& file) {
  return file.ranks && file.config().drain != config::Drain::manual && file.space.steers() &&
         file.space.holes().bytes() <= file.allocator.size() / kMostHolesShare && !file.on_disk.has_freed_room() &&
         !file.on_disk.has_deleted();
}

// The migrator shrinks it while the program computes.
bool is_finished(PendingChunk& pending) { return pending.whole->is_ready() && !pending.whole->get().may_shrink(); }

std::vector<PendingChunk*> take_finished(File& file) {
  std::vector<PendingChunk*> finished;
  std::set<const PendingChunk*> taken;
  for (; file.whole_chunks.raw_bytes() > 0; file.whole_chunks.pop()) {
    PendingChunk* pending = file.dirty.find(file.whole_chunks.front().dataset, file.whole_chunks.front().origin);
    if (pending == nullptr || !pending->whole || pending->room || pending->partial_bytes() > 0) continue;
    if (!is_finished(*pending)) break;
    if (taken.insert(pending).second) finished.push_back(pending);
  }
  return file.ranks->prefill->is_worthwhile() ? finished : std::vector<PendingChunk*>();
}

}  // namespace

void resume_filling(File& file) {
  if (file.config().drain == config::Drain::manual || file.on_disk.has_freed_room()) return;
  if (file.ranks && !file.ranks->has_queued_chunks && !file.ranks->has_prefilled) return;
  if (file.mode.uses_mpi && !file.write_watch) {
    // One process can simply wait for its threads.
    std::function<void()> before_write = [&queue = file.queue()] { queue.pause(); };
    if (file.ranks) before_write = [&ranks = *file.ranks] { ranks.has_seen_write = true; };
    file.write_watch = std::make_unique<WriteWatch>(file.allocator.driver(), std::move(before_write));
  }
  file.queue().resume();
  if (file.ranks) file.ranks->prefill->resume();
}

void stop_filling(File& file) {
  if (!file.write_watch) return;
  file.queue().pause();
  file.write_watch.reset();
  if (!file.ranks) return;
  Ranks& ranks = *file.ranks;
  ranks.prefill->pause();
  const auto distrust = [&] {
    ranks.prefill->distrust();
    file.queue().distrust_filled();
  };
  if (ranks.communicator->bitwise_or(std::exchange(ranks.has_seen_write, false) ? 1 : 0) != 0) {
    config::log_info("filling ", file.name, " again, since HDF5 has written to it meanwhile");
    distrust();
  }
  if (ranks.hosts.count == 1) return;
  // What another host reads of a gap must be what this one has written there.
  try {
    file.together([&] {
      if (ranks.hosts.is_leader && !tiers::is_coherent_between_hosts(file.path())) file.staged()->file().sync();
    });
  } catch (const std::runtime_error&) {
    distrust();
    throw;
  }
}

bool wants_prefill(const File& file) {
  if (file.whole_chunks.raw_bytes() < kLeastPrefilledBytes || !may_prefill(file)) return false;
  PendingChunk* first = file.dirty.find(file.whole_chunks.front().dataset, file.whole_chunks.front().origin);
  return (first == nullptr || !first->whole || is_finished(*first)) && file.ranks->prefill->is_worthwhile();
}

void prefill(File& file) {
  struct Place {
    uint64_t start, end;
  };
  Ranks& ranks = *file.ranks;
  std::vector<PendingChunk*> finished;
  const auto ask = [&] {
    if (!ranks.has_prefilled) stop_evictions(file);
    const PeerReads::Hold held = ranks.peers->hold();
    uint64_t size = 0;
    for (PendingChunk* pending : finished = take_finished(file)) size += pending->whole->get().freeze();
    Buffer message;
    put(message, size);
    return message;
  };
  const auto answer = [&](const Communicator::Messages& messages) {
    std::vector<uint64_t> sizes;
    for (const Buffer& message : messages) sizes.push_back(load<uint64_t>(message.data()));
    const uint64_t stripe = ranks.hosts.count > 1 ? tiers::stripe_size(file.path()) : 0;
    uint64_t end = std::max(file.allocator.size(), file.space.committed_size());
    Communicator::Messages places(sizes.size());
    for (size_t rank = 0; const uint64_t alignment : alignments(sizes, ranks.hosts.of_rank, stripe)) {
      put(places[rank], end = divide_up(end, alignment) * alignment);
      end += sizes[rank++];
    }
    for (Buffer& place : places) put(place, end);
    return places;
  };
  auto [address, end] = load<Place>(ranks.communicator->consult(ask, answer).data());
  file.allocator.set_size(end);
  ranks.has_prefilled = true;
  for (PendingChunk* pending : finished) {
    pending->room = ranks.prefill->add(pending->whole->get(), address);
    address += pending->whole->get().size();
  }
  resume_filling(file);
}

}  // namespace hcompress::vol
