// A dataset whose only filter is hcompress, and what has been written to it that its file does not have yet.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "vol/creation.h"
#include "vol/native.h"
#include "vol/pieces.h"
#include "vol/staged_chunk.h"
#include "vol/swmr_budget.h"

namespace hcompress::vol {

// The newest whole version, if this process has one, and the pieces written since.
struct PendingChunk {
  std::shared_ptr<StagedChunk> whole;
  Stamp whole_stamp = 0;
  std::vector<engine::Staged> parked;  // older logs of pieces, moved out of memory
  PieceLog pieces;
  Stamp newest_stamp = 0;
  size_t piece_elements = 0;  // written since the pieces were last found not to cover the chunk
  size_t parked_bytes = 0;

  size_t piece_bytes() const { return parked_bytes + pieces.bytes().size(); }
  void replace(std::shared_ptr<StagedChunk> chunk, Stamp stamp);
  // Both append to a message for another rank: the pieces alone, or all for ChunkSource::add_from_peer.
  void put_pieces(Buffer& message) const;
  void put_all(Buffer& message) const;
};

struct Dataset {
  ObjectKey key;
  Geometry geometry;
  Coding coding;
  hid_t predefined_type = H5I_INVALID_HID;  // if its type is one, which saves asking for it at every write
  Disguise disguise;
  std::optional<size_t> asked_cache_bytes;  // looked up when it is first needed
  std::vector<void*> handles;               // the program's
  std::map<Coords, PendingChunk> pending;
  std::shared_ptr<tiers::DatasetRecord> record = std::make_shared<tiers::DatasetRecord>();  // for the journal
  SwmrBudget swmr_budget;
  bool was_written = false;
  bool is_plain = false;            // it has no filter after all, and is only read: see hot_data.h
  std::optional<uint64_t> address;  // if it is plain and contiguous

  size_t cache_limit(void* handle);
  PendingChunk* find_pending(const Coords& origin);
};

// All but what depends on how it is stored.
std::shared_ptr<Dataset> describe_elements(void* handle, hid_t properties, hid_t type);
// Null if the connector cannot take over the dataset's data.
std::shared_ptr<Dataset> describe_dataset(void* handle, hid_t properties);

// Where the present values of a chunk come from. Made on the caller's thread, it can be used on any, for as long as
// the pending chunk stays as it is.
class ChunkSource {
 public:
  ChunkSource(const Geometry& geometry, PendingChunk* pending);

  void add_from_peer(Buffer message);
  // Last. Reads the file's version too, unless a staged one replaces it.
  void add_file(const Dataset& dataset, void* handle, const Coords& origin);
  void add_log(ByteView log) { logs_.push_back(log); }
  void add_pieces(const std::vector<Piece>& pieces) { pieces_.insert(pieces_.end(), pieces.begin(), pieces.end()); }

  bool exists() const { return staged_ != nullptr || stored_.exists() || has_pieces(); }
  // The stored chunk, if there is nothing to merge into it.
  const engine::Staged* finished() const;
  size_t elements_in_pieces();
  void assemble(MutableBytes elements);
  Buffer assemble();

 private:
  bool has_pieces() const { return !parked_.empty() || !logs_.empty() || !pieces_.empty(); }
  void parse_logs();

  const Geometry* geometry_;
  const engine::Staged* staged_ = nullptr;
  Stamp staged_stamp_ = 0;
  StoredChunk stored_;
  std::span<const engine::Staged> parked_;
  std::vector<ByteView> logs_;
  std::vector<Buffer> held_;  // what the views and pieces point into
  std::vector<Piece> pieces_;
};

}  // namespace hcompress::vol
