// The calls that look at how a dataset is stored. Where the connector added the filter, they answer as if it had not:
// programs size their buffers by them.
#include <algorithm>

#include "engine/compress.h"
#include "vol/callbacks.h"
#include "vol/commit.h"
#include "vol/drain.h"
#include "vol/stored_chunk.h"
#include "vol/transfer.h"

namespace hcompress::vol {
namespace {

using Arguments = H5VL_native_dataset_optional_args_t;

// The file, if the dataset is staged on several ranks. HDF5 then allocates all of it at once.
File* file_with_ranks(const Dataset& dataset) {
  File* file = Session::current().staging_file(dataset);
  return file != nullptr && file->ranks ? file : nullptr;
}

herr_t pass_on(void* handle, int operation, Arguments& arguments, hid_t transfer) {
  H5VL_optional_args_t request{.op_type = operation, .args = &arguments};
  return h5().native().dataset_cls.optional(handle, &request, transfer, nullptr);
}

uint64_t chunks_in_extent(const Geometry& geometry) {
  uint64_t count = 1;
  for (size_t axis = 0; axis < geometry.dims.size(); ++axis) {
    count *= (geometry.dims[axis] + geometry.chunk[axis] - 1) / geometry.chunk[axis];
  }
  return count;
}

uint64_t unfiltered_storage_size(void* handle, const Dataset& dataset, hid_t transfer) {
  const Geometry& geometry = dataset.geometry;
  hsize_t chunks = chunks_in_extent(geometry);
  if (file_with_ranks(dataset) == nullptr && !(dataset.disguise.was_contiguous && !dataset.pending.empty())) {
    settle(dataset, Need::index);
    Arguments arguments{.get_num_chunks = {.space_id = H5S_ALL, .nchunks = &chunks}};
    check(pass_on(handle, H5VL_NATIVE_DATASET_GET_NUM_CHUNKS, arguments, transfer), "count the chunks");
  }
  if (!dataset.disguise.was_contiguous) return chunks * geometry.chunk_bytes();
  return chunks == 0 ? 0 : product(geometry.dims) * geometry.element_size;
}

Coords origin_of(const hsize_t* offset, const Geometry& geometry) {
  Coords origin(offset, offset + geometry.dims.size());
  if (!geometry.has_chunk(origin)) throw std::invalid_argument("the offset is not that of a chunk within the dataset");
  return origin;
}

Selection whole_chunk(const Coords& origin, const Geometry& geometry) {
  Selection selection;
  ChunkPlan& plan = selection.chunks.emplace_back();
  plan.origin = origin;
  plan.add(0, 0, geometry.chunk_elements());
  return selection;
}

void write_unfiltered_chunk(void* handle, const std::shared_ptr<Dataset>& dataset, const Coords& origin,
                            ByteView elements) {
  const Geometry& geometry = dataset->geometry;
  if (elements.size() != geometry.chunk_bytes())
    throw std::invalid_argument("the data does not have the size of a chunk");
  Session& session = Session::current();
  File* file = session.find_file(dataset->key.file);
  if (file != nullptr && !file->writable) throw std::invalid_argument("no write intent on file");
  if (file != nullptr && !file->passes_through) {
    const Id type = dataset_type(handle);
    Conversion none(type, geometry.element_size, type, h5().default_transfer());
    write_selection({handle, dataset, *file}, whole_chunk(origin, geometry), none, elements.data(), false);
  } else if (file != nullptr && file->uses_mpi) {
    throw std::runtime_error("a rank cannot write a compressed chunk alone while its file passes through");
  } else {
    ChunkSpace().write(handle, origin, engine::compress(elements, dataset->coding.layout, dataset->coding.options),
                       elements.size());
  }
}

void answer_chunk_read(ByteView bytes, ChunkReadArguments& read) {
  read.filter_mask = 0;
  size_t* room = h5().is_version_2() ? read.buffer_size : nullptr;
  if (read.buffer != nullptr && (room == nullptr || *room >= bytes.size())) {
    std::ranges::copy(bytes, static_cast<uint8_t*>(read.buffer));
  }
  if (room != nullptr) *room = bytes.size();
}

void read_unfiltered_chunk(void* handle, const std::shared_ptr<Dataset>& dataset, ChunkReadArguments& read) {
  const Geometry& geometry = dataset->geometry;
  const Coords origin = origin_of(read.offset, geometry);
  Buffer elements;
  if (File* file = file_with_ranks(*dataset)) {
    elements = read_packed({handle, dataset, *file}, whole_chunk(origin, geometry).chunks.front());
  } else {
    ChunkSource source(geometry, dataset->find_pending(origin));
    source.add_file(*dataset, handle, origin);
    if (!source.exists()) throw std::invalid_argument("chunk storage is not allocated");
    elements = source.assemble();
  }
  answer_chunk_read(elements, read);
}

// False where HDF5 is to answer.
bool read_staged_chunk(void* handle, const Dataset& dataset, ChunkReadArguments& read) {
  const File* file = Session::current().find_file(dataset.key.file);
  const Coords origin(read.offset, read.offset + dataset.geometry.dims.size());
  if (file == nullptr || !dataset.geometry.has_chunk(origin)) return false;
  const StoredChunk chunk = fetch_chunk(dataset, handle, origin, true);
  if (!chunk.exists() || !chunk.filtered) return false;
  answer_chunk_read(chunk.staged ? ByteView(chunk.staged()) : ByteView(chunk.bytes), read);
  return true;
}

herr_t iterate_unfiltered_chunks(void* handle, const Arguments& asked, hsize_t chunk_bytes, hid_t transfer) {
  struct Visitor {
    const Arguments& asked;
    hsize_t size;
  } visitor{asked, chunk_bytes};
  const auto visit = [](const hsize_t* offset, unsigned, haddr_t address, hsize_t, void* data) {
    const auto& [program, size] = *static_cast<const Visitor*>(data);
    return program.chunk_iter.op(offset, 0, address, size, program.chunk_iter.op_data);
  };
  Arguments arguments{.chunk_iter = {.op = visit, .op_data = &visitor}};
  return pass_on(handle, H5VL_NATIVE_DATASET_CHUNK_ITER, arguments, transfer);
}

herr_t answer_as_unfiltered(void* handle, const std::shared_ptr<Dataset>& dataset, int operation, Arguments& arguments,
                            hid_t transfer) {
  const Geometry& geometry = dataset->geometry;
  const hsize_t chunk_bytes = geometry.chunk_bytes();
  if (dataset->disguise.was_contiguous) throw std::invalid_argument("not a chunked dataset");
  if (operation == H5VL_NATIVE_DATASET_CHUNK_READ) {
    read_unfiltered_chunk(handle, dataset, reinterpret_cast<ChunkReadArguments&>(arguments));
    return 0;
  }
  if (operation == H5VL_NATIVE_DATASET_CHUNK_WRITE) {
    const ChunkWrite write = chunk_write_from(&arguments);
    write_unfiltered_chunk(handle, dataset, origin_of(write.offset, geometry), write.bytes);
    return 0;
  }

  // The chunks of a file with ranks are all there, and only their addresses change.
  const bool tells_addresses = operation != H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE &&
                               operation != H5VL_NATIVE_DATASET_GET_NUM_CHUNKS &&
                               operation != H5VL_NATIVE_DATASET_GET_CHUNK_INDEX_TYPE;
  if (tells_addresses || file_with_ranks(*dataset) == nullptr)
    settle(*dataset, tells_addresses ? Need::bytes : Need::index);
  if (operation == H5VL_NATIVE_DATASET_CHUNK_ITER)
    return iterate_unfiltered_chunks(handle, arguments, chunk_bytes, transfer);
  if (pass_on(handle, operation, arguments, transfer) < 0) return -1;
  hsize_t* size = nullptr;
  if (operation == H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE) size = arguments.get_chunk_storage_size.size;
  if (operation == H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_IDX) size = arguments.get_chunk_info_by_idx.size;
  if (operation == H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_COORD) size = arguments.get_chunk_info_by_coord.size;
  if (size != nullptr && *size > 0) *size = chunk_bytes;
  return 0;
}

// HDF5 would give every rank's chunk the same address.
void write_chunk_with_ranks(void* handle, const std::shared_ptr<Dataset>& dataset, const ChunkWrite& write) {
  const Coords origin = origin_of(write.offset, dataset->geometry);
  if ((write.filter_mask & 1) != 0) return write_unfiltered_chunk(handle, dataset, origin, write.bytes);
  Buffer elements(dataset->geometry.chunk_bytes());
  engine::decompress(write.bytes, elements);
  write_unfiltered_chunk(handle, dataset, origin, elements);
}

}  // namespace

herr_t dataset_get(void* handle, H5VL_dataset_get_args_t* arguments, hid_t transfer, void** request) {
  const auto pass_on = [&] { return h5().native().dataset_cls.get(handle, arguments, transfer, request); };
  const H5VL_dataset_get_t what = arguments->op_type;
  if (what != H5VL_DATASET_GET_DCPL && what != H5VL_DATASET_GET_SPACE_STATUS && what != H5VL_DATASET_GET_STORAGE_SIZE) {
    return pass_on();
  }
  const Dataset* dataset = Session::current().handle(handle).dataset.get();
  if (dataset == nullptr) return pass_on();

  if (what == H5VL_DATASET_GET_DCPL) {
    Id properties = dataset_properties(handle);
    dataset->disguise.restore(properties);
    arguments->args.get_dcpl.dcpl_id = properties.release();
  } else if (what == H5VL_DATASET_GET_STORAGE_SIZE && dataset->disguise.added_filter) {
    *arguments->args.get_storage_size.storage_size = unfiltered_storage_size(handle, *dataset, transfer);
  } else if (what == H5VL_DATASET_GET_SPACE_STATUS && dataset->disguise.was_contiguous) {
    const bool is_allocated = unfiltered_storage_size(handle, *dataset, transfer) > 0;
    *arguments->args.get_space_status.status =
        is_allocated ? H5D_SPACE_STATUS_ALLOCATED : H5D_SPACE_STATUS_NOT_ALLOCATED;
  } else {
    if (what == H5VL_DATASET_GET_STORAGE_SIZE || file_with_ranks(*dataset) == nullptr) settle(*dataset, Need::index);
    return pass_on();
  }
  return 0;
}

herr_t dataset_optional(void* handle, H5VL_optional_args_t* arguments, hid_t transfer, void** request) {
  Session& session = Session::current();
  const int operation = arguments->op_type;
  const bool concerns_chunks =
      operation != H5VL_NATIVE_DATASET_GET_VLEN_BUF_SIZE && operation != H5VL_NATIVE_DATASET_GET_OFFSET;
  if (const std::shared_ptr<Dataset> dataset = concerns_chunks ? session.handle(handle).dataset : nullptr) {
    if (dataset->disguise.added_filter && operation != H5VL_NATIVE_DATASET_FORMAT_CONVERT) {
      return answer_as_unfiltered(handle, dataset, operation, *static_cast<Arguments*>(arguments->args), transfer);
    }
    if (operation == H5VL_NATIVE_DATASET_CHUNK_WRITE && file_with_ranks(*dataset) != nullptr) {
      write_chunk_with_ranks(handle, dataset, chunk_write_from(arguments->args));
      return 0;
    }
    const bool reads = operation == H5VL_NATIVE_DATASET_CHUNK_READ;
    const bool counts =
        operation == H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE || operation == H5VL_NATIVE_DATASET_GET_NUM_CHUNKS;
    if (operation != H5VL_NATIVE_DATASET_GET_CHUNK_INDEX_TYPE)
      settle(*dataset, reads || counts ? Need::index : Need::bytes);
    if (reads && read_staged_chunk(handle, *dataset, *static_cast<ChunkReadArguments*>(arguments->args))) return 0;
    if (operation == H5VL_NATIVE_DATASET_CHUNK_WRITE) expect_native_change(*dataset);
  }
  return h5().native().dataset_cls.optional(handle, arguments, transfer, request);
}

}  // namespace hcompress::vol
