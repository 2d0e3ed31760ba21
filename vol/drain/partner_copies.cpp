#include "vol/drain/partner_copies.h"

#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

using engine::ChunkState;
using Messages = Communicator::Messages;

// What a rank sends at a time.
constexpr size_t kRoundBytes = size_t{4} << 20;

void put_dataset(Buffer& message, const tiers::DatasetRecord& dataset) {
  put(message, dataset.token);
  for (const std::string* text : {&dataset.path, &dataset.type, &dataset.fill}) put_text(message, *text);
  for (const Coords* list : {&dataset.shape, &dataset.chunk_shape, &dataset.filters})
    put_bytes(message, bytes_of(*list));
}

std::shared_ptr<tiers::DatasetRecord> get_dataset(MessageReader& reader) {
  auto dataset = std::make_shared<tiers::DatasetRecord>();
  dataset->token = reader.get<Token>();
  for (std::string* text : {&dataset->path, &dataset->type, &dataset->fill}) *text = reader.get_text();
  for (Coords* list : {&dataset->shape, &dataset->chunk_shape, &dataset->filters}) *list = reader.get_coords();
  return dataset;
}

// One copy of each chunk that lacks one.
class Exchange {
 public:
  Exchange(File& file, size_t copy, bool is_closing)
      : file_(file),
        ranks_(*file.ranks->communicator),
        target_(file.ranks->partners.targets[copy]),
        sources_(file.ranks->partners.sources[copy]),
        received_(sources_.size()) {
    const size_t partners_left = file.ranks->partners.targets.size() - copy;
    for (const auto& chunk : file.queue().in(ChunkState::waiting)) {
      const engine::Redundancy& redundancy = chunk->bytes.state()->redundancy;
      const size_t missing = engine::missing_copies(*chunk, file.config().tiers, redundancy.with_partners);
      // Otherwise it is going to be filled in any case. And no partner may get the same chunk twice.
      const bool may_stay = !chunk->is_urgent && !chunk->replaces_drained &&
                            (missing <= partners_left || (redundancy.is_deferred && missing != SIZE_MAX));
      const bool is_due = redundancy.is_deferred ? is_closing : chunk->stage == engine::CommitStage::none;
      if (missing > 0 && may_stay && is_due && chunk->partner_copies <= copy) unsent_.push_back(chunk);
    }
  }

  void run() {
    do {
      Buffer message;
      ranks_.agree([&] { message = next_message(); });
      const Messages messages = send({&target_, 1}, {&message, 1}, sources_);
      for (size_t source = 0; source < messages.size(); ++source) receive(messages[source], received_[source]);
    } while (ranks_.bitwise_or(next_ < unsent_.size() ? 1 : 0) != 0);

    Messages receipts(sources_.size());
    ranks_.agree([&] {
      for (size_t source = 0; source < receipts.size(); ++source) {
        for (const engine::Reservation& copy : received_[source]) put(receipts[source], copy.copy_of.value().id);
        if (!file_.staged()->keep_copies(std::move(received_[source]))) receipts[source].resize(0);
      }
    });
    const Messages receipt = send(sources_, receipts, {&target_, 1});
    ranks_.agree([&] {
      for (MessageReader reader(receipt.front()); !reader.at_end();)
        file_.staged()->note_copy(
            **std::ranges::lower_bound(unsent_, reader.get<uint64_t>(), {}, &engine::QueuedChunk::id));
    });
  }

 private:
  // Gives a message from each sender.
  Messages send(std::span<const int> receivers, std::span<const Buffer> messages, std::span<const int> senders) {
    std::vector<uint64_t> sizes(receivers.size());
    std::vector<uint64_t> expected(senders.size());
    std::vector<Communicator::Outgoing> outgoing(receivers.size());
    std::vector<Communicator::Incoming> incoming(senders.size());
    for (size_t i = 0; i < receivers.size(); ++i)
      outgoing[i] = {receivers[i], tiers::bytes_of_value(sizes[i] = messages[i].size())};
    for (size_t i = 0; i < senders.size(); ++i)
      incoming[i] = {senders[i], {reinterpret_cast<uint8_t*>(&expected[i]), sizeof expected[i]}};
    ranks_.transfer(outgoing, incoming);
    Messages received(senders.size());
    ranks_.agree([&] {
      for (size_t i = 0; i < senders.size(); ++i) incoming[i].bytes = received[i] = Buffer(expected[i]);
    });
    for (size_t i = 0; i < receivers.size(); ++i) outgoing[i].bytes = messages[i];
    ranks_.transfer(outgoing, incoming);
    return received;
  }

  // It starts with the name of the oldest chunk that this rank has still to fill.
  Buffer next_message() {
    Buffer message;
    put(message, engine::MarkerName{file_.staging->stager().tier_writer().owner(), file_.queue().oldest_own_id()});
    const tiers::DatasetRecord* last = nullptr;
    for (; next_ < unsent_.size() && message.size() < kRoundBytes; ++next_) {
      const engine::QueuedChunk& chunk = *unsent_[next_];
      put(message, chunk.dataset.get() != last);
      if (std::exchange(last, chunk.dataset.get()) != chunk.dataset.get()) put_dataset(message, *chunk.dataset);
      put(message, chunk.id);
      put(message, chunk.address);
      put_bytes(message, bytes_of(chunk.origin));
      put<uint64_t>(message, chunk.size);
      chunk.bytes.read({message.extend(chunk.size), chunk.size});
    }
    return message;
  }

  // What it cannot keep is left out of the receipt.
  void receive(ByteView message, std::vector<engine::Reservation>& copies) noexcept try {
    MessageReader reader(message);
    const auto oldest = reader.get<engine::MarkerName>();
    if (released_for_.insert(oldest.owner).second) release_older(oldest);
    for (std::shared_ptr<tiers::DatasetRecord> dataset; !reader.at_end();) {
      if (reader.get<bool>()) dataset = get_dataset(reader);
      engine::Reservation copy;
      copy.dataset = dataset;
      copy.copy_of = {oldest.owner, reader.get<uint64_t>()};
      copy.address = reader.get<uint64_t>();
      copy.origin = reader.get_coords();
      std::optional<engine::Replica::Part> part =
          file_.staging->stager().tier_writer().store_partner_copy(reader.get_bytes());
      if (!part) continue;
      copy.bytes = {{{{std::move(*part)}}}, {}};
      copies.push_back(std::move(copy));
    }
  } catch (const std::exception& error) {
    config::log_warning("cannot keep another host's chunks of ", file_.name, ": ", error.what());
  }

  void release_older(const engine::MarkerName& oldest) {
    engine::ChunkList drained = file_.queue().in(ChunkState::standby);
    std::erase_if(drained,
                  [&](const auto& copy) { return copy->copy_of->owner != oldest.owner || *copy->copy_of >= oldest; });
    if (!drained.empty()) file_.queue().release(drained);
  }

  File& file_;
  Communicator& ranks_;
  const int target_;
  const std::vector<int>& sources_;
  engine::ChunkList unsent_;  // by ID
  size_t next_ = 0;
  std::vector<std::vector<engine::Reservation>> received_;  // by source
  std::set<tiers::Owner> released_for_;
};

}  // namespace

void send_partner_copies(File& file, bool is_closing) {
  if (!file.ranks->has_queued_chunks) return;
  for (size_t copy = 0; copy < file.ranks->partners.targets.size(); ++copy) Exchange(file, copy, is_closing).run();
}

}  // namespace hcompress::vol
