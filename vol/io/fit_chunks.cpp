#include "vol/io/fit_chunks.h"

#include "vol/hdf5/selection.h"
#include "vol/mpi/message.h"
#include "vol/policy/replacement.h"

namespace hcompress::vol {
namespace {

// For each rank. Sending less costs no more than asking whether it need be sent.
constexpr uint64_t kLeastFittedBytes = uint64_t{128} << 10;

SharedArray array_of(const File& file, const Coords& dims, size_t element_size) {
  const uint64_t ranks = file.ranks ? file.ranks->communicator->size() : 1;
  return {dims, element_size, ranks, file.filter_use.slab_bytes()};
}

uint64_t bytes_of_dataset(const Geometry& geometry) { return product(geometry.dims) * geometry.element_size; }

Coords chunk_for_blocks(File& file, const Geometry& geometry, hid_t file_space) {
  const auto ask = [&] {
    Buffer message;
    if (const std::optional<Block> block = selected_block(file_space, geometry.dims)) {
      put_bytes(message, bytes_of(block->start));
      put_bytes(message, bytes_of(block->count));
    }
    return message;
  };
  const auto answer = [&](const Communicator::Messages& messages) {
    std::vector<Block> blocks;
    for (const Buffer& message : messages) {
      if (MessageReader reader(message); !reader.at_end()) blocks.push_back({reader.get_coords(), reader.get_coords()});
    }
    Buffer chunk;
    chunk.append(bytes_of(array_of(file, geometry.dims, geometry.element_size).chunk_for(blocks, geometry.chunk)));
    return chunk;
  };
  const Buffer chunk = file.ranks->communicator->consult_for_all(ask, answer);
  return MessageReader(chunk).get_coords(geometry.dims.size());
}

}  // namespace

Coords chunk_for_new(const File& file, const Coords& dims, size_t element_size) {
  if (file.ranks) {
    const auto& fitted = file.ranks->empty_datasets.fitted_chunks;
    if (const auto found = fitted.find({dims, element_size}); found != fitted.end()) return found->second;
  }
  return array_of(file, dims, element_size).likely_chunk();
}

void note_new_dataset(File& file, const Dataset& dataset) {
  const Token& token = dataset.key.token;
  const uint64_t bytes = bytes_of_dataset(dataset.geometry);
  file.on_disk.note_new(token);
  if (dataset.deflate) {
    file.filter_use.note_new_deflated(token, bytes, dataset.accuracy);
  } else {
    file.filter_use.note_dataset(token, std::max(dataset.geometry.chunk_bytes(), bytes),
                                 dataset.requested.is_unfiltered && !dataset.accuracy.is_lossy());
  }
  if (!file.ranks || dataset.is_allocated_early) return;
  file.ranks->empty_datasets.all.insert(token);
  if (dataset.requested.is_contiguous && bytes / file.ranks->communicator->size() >= kLeastFittedBytes)
    file.ranks->empty_datasets.unfitted[token] = Session::current().revelations;
}

void fit_chunks(File& file, void* handle, hid_t file_space) {
  Session& session = Session::current();
  const std::shared_ptr<Dataset> dataset = session.handle(handle).dataset;
  EmptyDatasets& empty = file.ranks->empty_datasets;
  const auto unfitted = empty.unfitted.extract(dataset->key.token);
  if (unfitted.empty()) return;
  const Geometry& geometry = dataset->geometry;
  const Coords chunk = chunk_for_blocks(file, geometry, file_space);
  if (chunk == geometry.chunk) return;
  empty.fitted_chunks[{geometry.dims, geometry.element_size}] = chunk;

  // HDF5 may read metadata collectively, so either all ranks look at the dataset or none does.
  Communicator& ranks = *file.ranks->communicator;
  const bool is_in_use = unfitted.mapped() != session.revelations || dataset->handles.size() > 1 ||
                         dataset->was_written || !dataset->pending.empty();
  if (ranks.bitwise_or(is_in_use ? 1 : 0) != 0 ||
      ranks.combine([&] { return is_replaceable(file.handles.front(), handle) ? 0U : 1U; }) != 0) {
    return;
  }
  empty.forget(dataset->key.token);
  ranks.agree([&] {
    session.cache.erase(dataset->key);
    session.remove_handle(handle);
    replace_with_chunk(file.handles.front(), handle, chunk);
    Dataset& replaced = *session.handle(handle).dataset;
    replaced.round_to(dataset->accuracy);
    note_new_dataset(file, replaced);
    empty.unfitted.erase(replaced.key.token);
  });
}

}  // namespace hcompress::vol
