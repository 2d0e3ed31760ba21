// How a dataset's chunks are stored: by our filter, or by HDF5's own deflate.
#pragma once

#include <atomic>

#include "codecs/deflate/pipeline.h"
#include "engine/staging/stager.h"

namespace hcompress::engine {

using codecs::FilterMask;

// Any thread may call any member.
class ChunkFormat {
 public:
  virtual ~ChunkFormat() = default;

  // The same bytes every time, and never of a size that may_be_uncompressed().
  virtual Buffer encode(ByteView elements) const = 0;
  // Throws unless the chunk decodes to exactly elements.size() bytes.
  virtual void decode(ByteView stored, FilterMask skipped, MutableBytes elements) const = 0;
  virtual Staged stage(Stager& stager, ByteView elements, Redundancy redundancy) const = 0;
  // As overflow: for a chunk that is about to be drained.
  virtual Staged stage_in_memory(Stager& stager, ByteView elements) const = 0;

  // Whether a chunk with that mask is made of sub-tasks, as LazyChunk needs.
  virtual bool has_subtasks(FilterMask /*skipped*/) const { return false; }
  // The mask of a chunk that is stored as it is.
  virtual FilterMask all_filters() const = 0;
  virtual bool may_be_uncompressed(size_t stored_size, size_t raw_size) const = 0;
  // Its codec then has to finish before the program goes on.
  virtual bool reads_environment() const { return false; }
};

class OwnFormat final : public ChunkFormat {
 public:
  // Without `adapts`, the bytes are the filter's own, whatever the tiers are like.
  OwnFormat(codecs::Layout layout, Options options, bool adapts)
      : layout_(std::move(layout)), options_(std::move(options)), adapts_(adapts) {}

  Buffer encode(ByteView elements) const override;
  void decode(ByteView stored, FilterMask skipped, MutableBytes elements) const override;
  Staged stage(Stager& stager, ByteView elements, Redundancy redundancy) const override;
  Staged stage_in_memory(Stager& stager, ByteView elements) const override;
  bool has_subtasks(FilterMask skipped) const override { return (skipped & all_filters()) == 0; }
  FilterMask all_filters() const override { return 1; }
  bool may_be_uncompressed(size_t stored_size, size_t raw_size) const override { return stored_size == raw_size; }
  bool reads_environment() const override;

 private:
  codecs::Layout layout_;
  Options options_;
  bool adapts_;
  mutable std::atomic<double> last_ratio_ = 0;
};

class DeflateFormat final : public ChunkFormat {
 public:
  // The layout matters only where the accuracy allows an error.
  explicit DeflateFormat(codecs::DeflatePipeline pipeline, codecs::Layout layout = {}, Accuracy accuracy = {});

  Buffer encode(ByteView elements) const override;
  void decode(ByteView stored, FilterMask skipped, MutableBytes elements) const override;
  Staged stage(Stager& stager, ByteView elements, Redundancy redundancy) const override;
  Staged stage_in_memory(Stager& stager, ByteView elements) const override;
  FilterMask all_filters() const override { return (1U << pipeline_.filters.size()) - 1; }
  bool may_be_uncompressed(size_t stored_size, size_t raw_size) const override {
    return pipeline_.may_be_uncompressed(stored_size, raw_size);
  }

 private:
  Staged encode_into(Stager& stager, ByteView elements, std::optional<Redundancy> redundancy) const;

  codecs::DeflatePipeline pipeline_;
  codecs::Layout layout_;
  Accuracy accuracy_;
};

// Whether a chunk of either format, which has skipped no filter, has the right checksums.
bool is_intact(ByteView stored);

}  // namespace hcompress::engine
