#include "config/fork.h"
#include "vol/chunks/pipeline.h"
#include "vol/drain/drain.h"
#include "vol/drain/filling.h"
#include "vol/io/transfer.h"

namespace hcompress::vol {
namespace {

// Ranks announce a large write, and decide whether to drain, this much at a time.
constexpr size_t kSliceBytes = size_t{64} << 20;
constexpr size_t kPendingOverhead = 512;
// Each write of some members adds whole elements. They are merged when the chunk is there this many times over.
constexpr size_t kRewritesOfMembers = 8;

// Values of the dataset's type: the caller's own bytes where they can be used as they are.
struct Values {
  ByteView bytes;
  Buffer storage;

  Values() = default;
  explicit Values(ByteView borrowed) : bytes(borrowed) {}
  explicit Values(Buffer owned) : bytes(owned), storage(std::move(owned)) {}

  Buffer take() {
    if (storage.empty()) storage.append(bytes);
    return std::move(storage);
  }
};

class Writer {
 public:
  Writer(const Access& access, const Write& write, bool collective)
      : access_(access),
        file_(access.file),
        dataset_(*access.dataset),
        geometry_(dataset_.geometry),
        selection_(write.selection),
        conversion_(write.conversion),
        memory_(static_cast<const uint8_t*>(write.memory)),
        in_step_(collective ? &access.file : nullptr) {
    if (file_.staging->is_inherited()) {
      file_.staging->take_over();
      if (file_.atomic_driver) file_.atomic_driver->take_over();
    }
    dataset_.was_written = true;
    // The close may place its chunks without opening it.
    if (file_.ranks) update_record(access.handle, dataset_);
    for (const ChunkPlan& plan : selection_.chunks) bytes_left_ += plan.elements * geometry_.element_size;
  }

  bool is_done() const { return next_ == selection_.chunks.size(); }

  // Says what the next call of write() will write. What depends on the present values is worked out first, because
  // afterwards the elements count as this rank's.
  Buffer announce_slice() {
    Buffer notice;
    const bool shares_values = file_.ranks->atomic;
    size_t bytes = 0;
    for (end_ = next_; end_ < selection_.chunks.size() && bytes < kSliceBytes; ++end_) {
      const ChunkPlan& plan = selection_.chunks[end_];
      if (shares_values || conversion_.writes_in_part()) prepared_[&plan] = packed(plan);
      file_.ranks->log.describe(notice, dataset_.key.token, plan, shares_values ? prepared_[&plan].bytes : ByteView());
      bytes += plan.elements * geometry_.element_size;
    }
    return notice;
  }

  void write(Stamp stamp) {
    std::optional<Pipeline> pipeline;
    for (; next_ < end_; ++next_) {
      const ChunkPlan& plan = selection_.chunks[next_];
      if (may_copy_members(plan)) {
        copy_members(plan);
      } else if (selection_.may_repeat || plan.elements < geometry_.usable_elements(plan.origin)) {
        add_partial(plan, packed(plan), stamp);
      } else if (conversion_.writes_in_part()) {
        replace_by_partial(plan, stamp);
      } else if (bytes_left_ > in_flight_limit() && conversion_.is_identity() && prepared_.empty()) {
        stage_in_place(pipeline ? *pipeline : pipeline.emplace(), plan, stamp);
      } else {
        stage_later(plan.origin, whole_chunk(plan).take(), stamp);
        session_.cache.erase(dataset_.key, plan.origin);
      }
      bytes_left_ -= plan.elements * geometry_.element_size;
      limit_memory(in_step_);
      drain_ahead(file_);
    }
    prepared_.clear();
    if (!pipeline) return;
    pipeline->finish();
    limit_memory(in_step_);
    drain_ahead(file_);
  }

 private:
  Values packed(const ChunkPlan& plan) {
    if (const auto found = prepared_.find(&plan); found != prepared_.end()) return Values(found->second.bytes);
    const size_t size = conversion_.memory_size();
    if (conversion_.is_identity() && plan.is_one_span()) {
      return Values(ByteView(memory_ + plan.copies[0].memory_offset * size, plan.elements * size));
    }
    Buffer values = plan.pack_from_memory(memory_, size);
    if (conversion_.is_identity()) return Values(std::move(values));
    return Values(
        conversion_.to_file(std::move(values), conversion_.writes_in_part() ? read_packed(access_, plan) : Buffer()));
  }

  Values whole_chunk(const ChunkPlan& plan) {
    Values values = packed(plan);
    if (plan.in_order && plan.elements == geometry_.chunk_elements()) return values;
    Buffer elements(geometry_.chunk_bytes());
    geometry_.fill_bytes(elements);
    plan.unpack_to_chunk(values.bytes.data(), elements.data(), geometry_.element_size);
    return Values(std::move(elements));
  }

  PendingChunk& pending_at(const Coords& origin) {
    file_.dirty.add(access_.dataset);
    const auto [found, is_new] = dataset_.pending.try_emplace(origin);
    if (is_new) session_.held_bytes += kPendingOverhead;
    return found->second;
  }

  // The call has to wait for most of a large write anyway, so the workers read the caller's memory and save a copy.
  void stage_in_place(Pipeline& pipeline, const ChunkPlan& plan, Stamp stamp) {
    const auto staged = std::make_shared<engine::Staged>();
    pipeline.add(
        geometry_.chunk_bytes(),
        [this, &plan, staged] { *staged = file_.staging->stage(whole_chunk(plan).bytes, dataset_.coding); },
        [this, &plan, staged, stamp] {
          const auto chunk = std::make_shared<StagedChunk>(std::move(*staged));
          pending_at(plan.origin).replace(chunk, stamp);
          session_.cache.erase(dataset_.key, plan.origin);
          file_.staging->count_overflow(chunk);
          note_whole_chunk(file_, dataset_, plan.origin);
        });
  }

  void stage_later(const Coords& origin, Buffer elements, Stamp stamp) {
    auto chunk = session_.in_flight.start(file_.staging, std::move(elements), dataset_.coding);
    pending_at(origin).replace(std::move(chunk), stamp);
    note_whole_chunk(file_, dataset_, origin);
  }

  // A small write to a chunk that is not at hand is cheaper as a partial write.
  bool may_copy_members(const ChunkPlan& plan) {
    if (!conversion_.copies_members() || file_.ranks) return false;
    PendingChunk* pending = dataset_.find_pending(plan.origin);
    return 2 * plan.elements >= geometry_.usable_elements(plan.origin) ||
           (pending && !values_of(pending->partials).empty());
  }

  MutableBytes values_of(PartialWriteLog& log) const {
    return log.whole_chunk(geometry_.chunk_elements(), geometry_.element_size);
  }

  PartialWriteLog as_one_partial(const Coords& origin, PendingChunk* pending) {
    if (pending != nullptr && pending->evicted.size() == 1 && pending->partials.bytes().empty()) {
      if (PartialWriteLog evicted(pending->evicted.front().read()); !values_of(evicted).empty()) return evicted;
    }
    PartialWriteLog log(geometry_.chunk_elements(), geometry_.element_size);
    ChunkSource source(dataset_, pending);
    source.add_file(access_.handle, origin);
    source.assemble(values_of(log));
    return log;
  }

  void copy_members(const ChunkPlan& plan) {
    PendingChunk* pending = dataset_.find_pending(plan.origin);
    if (pending == nullptr || values_of(pending->partials).empty()) {
      PartialWriteLog whole = as_one_partial(plan.origin, pending);
      session_.held_bytes += whole.memory();
      pending = &(pending_at(plan.origin) = {});
      pending->partials = std::move(whole);
    }
    uint8_t* values = values_of(pending->partials).data();
    plan.for_each_span(1, [&](size_t to, size_t from, size_t, size_t count) {
      conversion_.copy_members(memory_ + from * conversion_.memory_size(), values + to * geometry_.element_size, count);
    });
    session_.cache.erase(dataset_.key, plan.origin);
  }

  // The compound's other members are about to follow, so it is compressed only when it is drained.
  void replace_by_partial(const ChunkPlan& plan, Stamp stamp) {
    const Values values = packed(plan);
    PendingChunk& pending = pending_at(plan.origin);
    session_.held_bytes -= std::min(session_.held_bytes, pending.partials.memory());
    pending = {};
    add_partial(plan, values, stamp);
  }

  void add_partial(const ChunkPlan& plan, const Values& values, Stamp stamp) {
    PendingChunk& pending = pending_at(plan.origin);
    const size_t memory_before = pending.partials.memory();
    pending.partials.append(stamp, plan, values.bytes.data(), geometry_.element_size);
    pending.newest_stamp = stamp;
    if (pending.oldest_stamp == 0) pending.oldest_stamp = stamp;
    pending.partial_elements += plan.elements;
    session_.held_bytes += pending.partials.memory() - memory_before;
    if (Buffer* cached = session_.cache.find(dataset_.key, plan.origin)) {
      plan.unpack_to_chunk(values.bytes.data(), cached->data(), geometry_.element_size);
    }
    const size_t enough =
        geometry_.usable_elements(plan.origin) * (conversion_.writes_in_part() ? kRewritesOfMembers : 1);
    if (pending.partial_elements >= enough) merge_if_possible(plan.origin, pending);
  }

  void merge_if_possible(const Coords& origin, PendingChunk& pending) {
    pending.partial_elements = 0;
    if (file_.ranks) {
      // One stamp could not say which of these values are newer than another rank's.
      file_.ranks->log.catch_up();
      if (file_.ranks->log.version_of_others(dataset_.key.token, origin) != 0) return;
    }
    ChunkSource source(dataset_, &pending);
    if (source.elements_in_partials() < geometry_.usable_elements(origin)) {
      if (file_.ranks && !pending.whole) return;  // the rest may be for other ranks to write
      source.add_file(access_.handle, origin);
    }
    // Another rank's write that is still under way may come after any of these.
    stage_later(origin, source.assemble(), pending.oldest_stamp);
  }

  Session& session_ = Session::current();
  const Access& access_;
  File& file_;
  Dataset& dataset_;
  const Geometry& geometry_;
  const Selection& selection_;
  Conversion& conversion_;
  const uint8_t* memory_;
  const File* in_step_;
  size_t next_ = 0;
  size_t end_ = selection_.chunks.size();
  size_t bytes_left_ = 0;
  std::map<const ChunkPlan*, Values> prepared_;
};

// Until the result goes, the other ranks wait for this one's answers, and so find a write either whole or not begun.
PeerReads::Hold serve_peers(File& file) {
  PeerReads::Hold held = file.ranks->peers->hold();
  file.ranks->peers->serve([&dirty = file.dirty](const PeerReads::Chunk& chunk) {
    const PendingChunk* pending = dirty.find(chunk.dataset, chunk.origin);
    Buffer message;
    pending != nullptr ? pending->put_all(message) : PendingChunk().put_all(message);
    return message;
  });
  return held;
}

}  // namespace

void write_selection(const Access& access, const Write& write) {
  File& file = access.file;
  const engine::Activity activity;
  Writer writer(access, write, false);
  if (!file.ranks) return writer.write(0);
  while (!writer.is_done()) {
    const Buffer notice = writer.announce_slice();
    const PeerReads::Hold held = serve_peers(file);
    writer.write(file.ranks->log.post(notice));
  }
}

// A slice takes two collective calls: one brings its notices to the first rank, and one has all agree on the outcome.
bool write_in_step(const Access& access, const std::function<std::optional<Write>()>& prepare) {
  constexpr unsigned kMore = 1;
  constexpr unsigned kFull = 2;
  constexpr unsigned kUnprepared = 4;
  constexpr unsigned kFinished = 8;
  File& file = access.file;
  Communicator& ranks = *file.ranks->communicator;
  WriteLog& log = file.ranks->log;
  const engine::Activity activity;
  std::optional<Writer> writer;
  for (unsigned state = kMore; (state & kMore) != 0;) {
    const Stamp stamp = log.next_stamp_in_step();
    Buffer notice;
    std::exception_ptr failure;
    try {
      if (const std::optional<Write> write = writer ? std::nullopt : prepare()) writer.emplace(access, *write, true);
      if (writer) {
        notice = writer->announce_slice();
        const PeerReads::Hold held = serve_peers(file);
        writer->write(stamp);
      }
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const Communicator::Messages notices = ranks.gather_at_first(notice);
    state = ranks.combine([&] {
      log.post_for_all(stamp, notices);
      if (failure) std::rethrow_exception(failure);
      if (!writer) return kUnprepared;
      const bool is_full = file.dirty.wants_drain() || file.staging->is_overflowing() || log.wants_drain();
      return (writer->is_done() ? 0 : kMore) | (is_full ? kFull : 0) | (wants_prefill(file) ? kFinished : 0);
    });
    if ((state & kUnprepared) != 0) return false;
    if ((state & kFull) != 0) {
      drain(file);
    } else if ((state & kFinished) != 0) {
      prefill(file);
    }
  }
  file.ranks->has_written_in_step = true;
  return true;
}

}  // namespace hcompress::vol
