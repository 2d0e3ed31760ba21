// A dataset with our filter or deflate, and what has been written to it that its file does not have yet.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/commit/prefill.h"
#include "engine/encode/lazy_chunk.h"
#include "vol/chunks/partial_writes.h"
#include "vol/hdf5/native.h"
#include "vol/policy/creation.h"
#include "vol/policy/swmr_budget.h"
#include "vol/state/staged_chunk.h"

namespace hcompress::vol {

// The newest whole version, if this process has one, and the partial writes written since.
struct PendingChunk {
  std::shared_ptr<StagedChunk> whole;
  Stamp whole_stamp = 0;
  std::shared_ptr<const engine::Prefill::Room> room;  // of `whole`
  std::vector<engine::Staged> evicted;                // older logs of partial writes, moved out of memory
  PartialWriteLog partials;
  Stamp oldest_stamp = 0;  // of all these writes
  Stamp newest_stamp = 0;
  size_t partial_elements = 0;  // written since the partial writes were last found not to cover the chunk
  size_t evicted_bytes = 0;
  // While flush after flush changes a little of it, it is in the file unfiltered, and is updated in place.
  std::optional<uint64_t> unfiltered_at;
  unsigned idle_flushes = 0;

  size_t partial_bytes() const { return evicted_bytes + partials.bytes().size(); }
  void replace(std::shared_ptr<StagedChunk> chunk, Stamp stamp);
  // Both append to a message for another rank: the partial writes alone, or all for ChunkSource::add_from_peer.
  void put_partials(Buffer& message) const;
  void put_all(Buffer& message) const;
};

struct Dataset {
  ObjectKey key;
  Geometry geometry;
  codecs::Layout layout;
  Coding coding;
  std::optional<codecs::DeflatePipeline> deflate;  // unless it has our filter
  engine::Accuracy accuracy;
  hid_t predefined_type = H5I_INVALID_HID;  // if its type is one, which saves asking for it at every write
  RequestedLayout requested;
  std::optional<size_t> asked_cache_bytes;  // looked up when it is first needed
  std::vector<void*> handles;               // the program's
  std::map<Coords, PendingChunk> pending;
  std::shared_ptr<tiers::DatasetRecord> record = std::make_shared<tiers::DatasetRecord>();  // for the journal
  SwmrBudget swmr_budget;
  bool is_allocated_early = false;  // as it is stored
  bool was_written = false;
  bool is_plain = false;            // it has no filter after all, and is only read, for the read cache
  std::optional<uint64_t> address;  // if it is plain and contiguous

  // For deflate, whose parameters cannot say so.
  void round_to(const engine::Accuracy& bound);
  size_t cache_limit(void* handle);
  PendingChunk* find_pending(const Coords& origin);
};

// Null if the connector cannot take over the dataset's data.
std::shared_ptr<Dataset> describe_dataset(void* handle, hid_t properties);
// One without filters, for the read cache alone. Null unless it can be replicated. Ranks get the same answer, whatever
// their tiers hold: they must all make a collective read natively, or none.
std::shared_ptr<Dataset> describe_plain_dataset(void* handle, uint64_t min_size);
// Both for the journal; the first while the program has a handle that knows it.
void note_path(void* handle, Dataset& dataset);
void update_record(void* handle, Dataset& dataset);

// Where the present values of a chunk come from. Made on the caller's thread, it can be used on any, for as long as
// the pending chunk stays as it is.
class ChunkSource {
 public:
  ChunkSource(const Dataset& dataset, PendingChunk* pending);

  void add_from_peer(Buffer message);
  // Last. Reads the file's version too, unless a staged one replaces it.
  void add_file(void* handle, const Coords& origin);
  void add_log(ByteView log) { logs_.push_back(log); }
  void add_partials(const std::vector<PartialWrite>& partials) {
    partials_.insert(partials_.end(), partials.begin(), partials.end());
  }

  bool exists() const { return staged_ != nullptr || stored_.exists() || has_partials(); }
  // The stored chunk, if there is nothing to merge into it.
  const engine::Staged* finished() const;
  size_t elements_in_partials();
  // In bytes, from the first that they change to the last. There must be one.
  std::pair<size_t, size_t> range_of_partials();
  void apply_partials(MutableBytes elements);
  void assemble(MutableBytes elements);
  Buffer assemble();
  // In place of assembling it. Null unless the chunk is one that is stored in sub-tasks, with nothing to merge into it.
  std::unique_ptr<engine::LazyChunk> take_undecoded();

 private:
  bool has_partials() const { return !evicted_.empty() || !logs_.empty() || !partials_.empty(); }
  void parse_logs();

  const Dataset* dataset_;
  const Geometry* geometry_;
  const engine::Staged* staged_ = nullptr;
  Stamp staged_stamp_ = 0;
  StoredChunk stored_;
  std::span<const engine::Staged> evicted_;
  std::vector<ByteView> logs_;
  std::vector<Buffer> held_;  // what the views and partial writes point into
  std::vector<PartialWrite> partials_;
};

}  // namespace hcompress::vol
