// The calls that look at how a dataset is stored. Where the connector added the filter, they answer as if it had not:
// programs size their buffers by them. What cannot be made true of such a dataset is refused.
#include <algorithm>

#include "vol/callbacks/callbacks.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/io/transfer.h"
#include "vol/state/stored_chunk.h"

namespace hcompress::vol {
namespace {

using Arguments = H5VL_native_dataset_optional_args_t;

// The file, if the dataset is staged on several ranks.
File* file_with_ranks(const Dataset& dataset) {
  File* file = Session::current().staging_file(dataset);
  return file != nullptr && file->ranks ? file : nullptr;
}

herr_t pass_on(void* handle, int operation, Arguments& arguments, hid_t transfer) {
  H5VL_optional_args_t request{.op_type = operation, .args = &arguments};
  return calling_back([&] { return h5().native().dataset_cls.optional(handle, &request, transfer, nullptr); });
}

uint64_t chunks_in_extent(const Geometry& geometry) {
  uint64_t count = 1;
  for (size_t axis = 0; axis < geometry.dims.size(); ++axis) {
    count *= (geometry.dims[axis] + geometry.chunk[axis] - 1) / geometry.chunk[axis];
  }
  return count;
}

hsize_t indexed_chunks(void* handle, hid_t transfer) {
  hsize_t chunks = 0;
  Arguments arguments{.get_num_chunks = {.space_id = H5S_ALL, .nchunks = &chunks}};
  check(pass_on(handle, H5VL_NATIVE_DATASET_GET_NUM_CHUNKS, arguments, transfer), "count the chunks");
  return chunks;
}

// Under MPI, HDF5 allocates all of a dataset without filters at once.
bool counts_as_allocated(const Dataset& dataset) {
  return dataset.requested.allocation == H5D_ALLOC_TIME_EARLY || file_with_ranks(dataset) != nullptr;
}

uint64_t unfiltered_storage_size(void* handle, const Dataset& dataset, hid_t transfer) {
  const Geometry& geometry = dataset.geometry;
  hsize_t chunks = chunks_in_extent(geometry);
  if (!counts_as_allocated(dataset) && !(dataset.requested.is_contiguous && !dataset.pending.empty())) {
    drain_dataset(dataset, Need::index);
    chunks = indexed_chunks(handle, transfer);
  }
  if (!dataset.requested.is_contiguous) return chunks * geometry.chunk_bytes();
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
  if (file != nullptr && !file->mode.writable) throw std::invalid_argument("no write intent on file");
  if (file != nullptr && !file->mode.passes_through) {
    const Id type = dataset_type(handle);
    Conversion none(type, geometry.element_size, type, h5().default_transfer());
    write_selection({handle, dataset, *file}, {whole_chunk(origin, geometry), none, elements.data()});
  } else if (file != nullptr && file->mode.uses_mpi) {
    throw std::runtime_error("a rank cannot write a compressed chunk alone while its file passes through");
  } else {
    ChunkAllocator().write(handle, origin, dataset->coding.format->encode(elements), elements.size());
    forget_written_chunk(handle, geometry, origin);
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

// Nothing if it was never written.
std::optional<Buffer> values_of_chunk(void* handle, const std::shared_ptr<Dataset>& dataset, const hsize_t* offset) {
  const Coords origin = origin_of(offset, dataset->geometry);
  if (File* file = file_with_ranks(*dataset))
    return read_packed({handle, dataset, *file}, whole_chunk(origin, dataset->geometry).chunks.front());
  ChunkSource source(*dataset, dataset->find_pending(origin));
  source.add_file(handle, origin);
  return source.exists() || counts_as_allocated(*dataset) ? std::optional(source.assemble()) : std::nullopt;
}

Buffer allocated(std::optional<Buffer> chunk) {
  return chunk ? std::move(*chunk) : throw std::invalid_argument("chunk storage is not allocated");
}

// False where HDF5 is to answer.
bool read_staged_chunk(void* handle, const Dataset& dataset, ChunkReadArguments& read) {
  const File* file = Session::current().find_file(dataset.key.file);
  const Coords origin(read.offset, read.offset + dataset.geometry.dims.size());
  if (file == nullptr || !dataset.geometry.has_chunk(origin)) return false;
  const StoredChunk chunk = fetch_chunk(dataset, handle, origin, true);
  if (!chunk.exists() || chunk.skipped != 0) return false;
  answer_chunk_read(chunk.staged ? ByteView(chunk.staged()) : ByteView(chunk.bytes), read);
  return true;
}

// A program that is told of no filter expects its values at a chunk's address, so the chunks are stored so from now on.
// That frees room, and so is not for a dataset that a flush has acknowledged.
void make_addresses_true(void* handle, Dataset& dataset) {
  drain_dataset(dataset);
  File* file = Session::current().staging_file(dataset);
  const Token& token = dataset.key.token;
  if (file == nullptr || !file->is_ours_to_write() || file->mode.uses_mpi || file->mode.is_swmr_writer ||
      file->on_disk.has(token) || !file->filter_use.keep_unfiltered(token)) {
    return;
  }
  const size_t raw_size = dataset.geometry.chunk_bytes();
  for (const Coords& origin : listed_chunks(handle, dataset.geometry.dims.size())) {
    const size_t old_size = dataset.geometry.has_chunk(origin) ? stored_size(handle, origin) : 0;
    if (old_size == 0) continue;
    ChunkSource source(dataset, nullptr);
    source.add_file(handle, origin);
    store_unfiltered(dataset, handle, origin, source.assemble());
    file->filter_use.note_chunk(token, raw_size, old_size, raw_size);
  }
}

[[noreturn]] void refuse_address() {
  throw std::runtime_error(
      "the dataset is shown as it was asked for, but that chunk's address holds other bytes: open the file without "
      "the connector to see how it is stored, or list the dataset in datasets.exclude when it is written");
}

herr_t iterate_unfiltered_chunks(void* handle, const Arguments& asked, hid_t transfer) {
  struct Visitor {
    const Arguments& asked;
    bool is_refused = false;
  } visitor{asked};
  const auto visit = [](const hsize_t* offset, unsigned mask, haddr_t address, hsize_t size, void* data) -> int {
    auto& [program, is_refused] = *static_cast<Visitor*>(data);
    is_refused = mask == 0;
    return is_refused ? H5_ITER_STOP : program.chunk_iter.op(offset, 0, address, size, program.chunk_iter.op_data);
  };
  Arguments arguments{.chunk_iter = {.op = visit, .op_data = &visitor}};
  const herr_t result = pass_on(handle, H5VL_NATIVE_DATASET_CHUNK_ITER, arguments, transfer);
  if (visitor.is_refused) refuse_address();
  return result;
}

// `query` is a part of `arguments`. Each of its answers may be unwanted.
template <typename Query>
herr_t describe_unfiltered_chunk(void* handle, Dataset& dataset, int operation, Arguments& arguments, Query& query,
                                 hid_t transfer) {
  const Query asked = query;
  asked.addr != nullptr ? make_addresses_true(handle, dataset) : drain_dataset(dataset, Need::index);
  unsigned mask = 0;
  hsize_t size = 0;
  query.filter_mask = &mask;
  query.size = &size;
  if (pass_on(handle, operation, arguments, transfer) < 0) return -1;
  if (asked.addr != nullptr && size > 0 && mask == 0) refuse_address();
  if (asked.filter_mask != nullptr) *asked.filter_mask = 0;
  if (asked.size != nullptr) *asked.size = size > 0 ? dataset.geometry.chunk_bytes() : 0;
  return 0;
}

herr_t answer_as_unfiltered(void* handle, const std::shared_ptr<Dataset>& dataset, int operation, Arguments& arguments,
                            hid_t transfer) {
  const Geometry& geometry = dataset->geometry;
  const hsize_t chunk_bytes = geometry.chunk_bytes();
  if (dataset->requested.is_contiguous) throw std::invalid_argument("not a chunked dataset");
  if (operation == H5VL_NATIVE_DATASET_CHUNK_READ) {
    auto& read = reinterpret_cast<ChunkReadArguments&>(arguments);
    answer_chunk_read(allocated(values_of_chunk(handle, dataset, read.offset)), read);
    return 0;
  }
  if (operation == H5VL_NATIVE_DATASET_CHUNK_WRITE) {
    const ChunkWrite write = chunk_write_from(&arguments);
    write_unfiltered_chunk(handle, dataset, origin_of(write.offset, geometry), write.bytes);
    return 0;
  }

  if (operation == H5VL_NATIVE_DATASET_CHUNK_ITER) {
    make_addresses_true(handle, *dataset);
    return iterate_unfiltered_chunks(handle, arguments, transfer);
  }
  if (operation == H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_IDX)
    return describe_unfiltered_chunk(handle, *dataset, operation, arguments, arguments.get_chunk_info_by_idx, transfer);
  if (operation == H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_COORD)
    return describe_unfiltered_chunk(handle, *dataset, operation, arguments, arguments.get_chunk_info_by_coord,
                                     transfer);
  if (operation == H5VL_NATIVE_DATASET_GET_NUM_CHUNKS) {
    *arguments.get_num_chunks.nchunks = unfiltered_storage_size(handle, *dataset, transfer) / chunk_bytes;
    return 0;
  }
  if (operation != H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE) return pass_on(handle, operation, arguments, transfer);
  hsize_t& size = *arguments.get_chunk_storage_size.size;
  const bool is_there = counts_as_allocated(*dataset);
  if (!is_there) drain_dataset(*dataset, Need::index);
  if (!is_there && pass_on(handle, operation, arguments, transfer) < 0) return -1;
  if (is_there || size > 0) size = chunk_bytes;
  return 0;
}

// One rank cannot drain. But the program's own filter always gives the same bytes, so it can tell what will be stored.
class StagedOnRanks {
 public:
  StagedOnRanks(void* handle, const std::shared_ptr<Dataset>& dataset, File& file) : access_{handle, dataset, file} {
    file.ranks->log.catch_up();
    origins_ = file.ranks->log.chunks_of(dataset->key.token);
  }

  // Empty unless that chunk is staged.
  Buffer bytes_of(const hsize_t* offset) const {
    const Dataset& dataset = *access_.dataset;
    const Coords origin(offset, offset + dataset.geometry.dims.size());
    if (!std::ranges::binary_search(origins_, origin)) return {};
    return dataset.coding.format->encode(read_packed(access_, whole_chunk(origin, dataset.geometry).chunks.front()));
  }

  size_t new_chunks() const {
    return std::ranges::count(origins_, 0U, [&](const Coords& origin) { return stored_size(access_.handle, origin); });
  }

  hsize_t size_after_drain(hsize_t size) const {
    for (const Coords& origin : origins_) size += bytes_of(origin.data()).size() - stored_size(access_.handle, origin);
    return size;
  }

 private:
  Access access_;
  std::vector<Coords> origins_;
};

// Nothing for a call that asks for an address.
std::optional<herr_t> answer_on_ranks(const StagedOnRanks& staged, void* handle, const Dataset& dataset, int operation,
                                      Arguments& arguments, hid_t transfer) {
  if (operation == H5VL_NATIVE_DATASET_CHUNK_READ) {
    auto& read = reinterpret_cast<ChunkReadArguments&>(arguments);
    if (const Buffer bytes = staged.bytes_of(read.offset); !bytes.empty()) return answer_chunk_read(bytes, read), 0;
    if (read_staged_chunk(handle, dataset, read)) return 0;
  } else if (operation == H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE) {
    const auto& [offset, size] = arguments.get_chunk_storage_size;
    if (*size = staged.bytes_of(offset).size(); *size > 0) return 0;
  } else if (operation != H5VL_NATIVE_DATASET_GET_NUM_CHUNKS) {
    return std::nullopt;
  }
  const size_t added = operation == H5VL_NATIVE_DATASET_GET_NUM_CHUNKS ? staged.new_chunks() : 0;
  if (pass_on(handle, operation, arguments, transfer) < 0) return -1;
  if (added > 0) *arguments.get_num_chunks.nchunks += added;
  return 0;
}

void write_encoded_chunk(void* handle, const std::shared_ptr<Dataset>& dataset, const engine::ChunkFormat& format,
                         const ChunkWrite& write) {
  const Coords origin = origin_of(write.offset, dataset->geometry);
  Buffer elements(dataset->geometry.chunk_bytes());
  format.decode(write.bytes, write.filter_mask, elements);
  write_unfiltered_chunk(handle, dataset, origin, elements);
}

herr_t write_chunk_natively(void* handle, const Dataset& dataset, H5VL_optional_args_t* arguments, hid_t transfer) {
  expect_native_change(dataset);
  if (h5().native().dataset_cls.optional(handle, arguments, transfer, nullptr) < 0) return -1;
  const ChunkWrite write = chunk_write_from(arguments->args);
  if (write.filter_mask != 0)
    forget_written_chunk(handle, dataset.geometry, {write.offset, write.offset + dataset.geometry.dims.size()});
  return 0;
}

// Where our filter stands in for deflate, a chunk is deflated for whoever asks. Nothing for any other question.
std::optional<herr_t> answer_as_deflated(void* handle, const std::shared_ptr<Dataset>& dataset, int operation,
                                         Arguments& arguments) {
  const engine::DeflateFormat format(dataset->requested.deflate.value());
  const auto size_at = [&](const hsize_t* offset) {
    const std::optional<Buffer> values = values_of_chunk(handle, dataset, offset);
    return values ? format.encode(*values).size() : 0;
  };
  switch (operation) {
    case H5VL_NATIVE_DATASET_CHUNK_READ: {
      auto& read = reinterpret_cast<ChunkReadArguments&>(arguments);
      return answer_chunk_read(format.encode(allocated(values_of_chunk(handle, dataset, read.offset))), read), 0;
    }
    case H5VL_NATIVE_DATASET_CHUNK_WRITE:
      return write_encoded_chunk(handle, dataset, format, chunk_write_from(&arguments)), 0;
    case H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE:
      return *arguments.get_chunk_storage_size.size = size_at(arguments.get_chunk_storage_size.offset), 0;
    case H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_COORD: {
      const auto& query = arguments.get_chunk_info_by_coord;
      if (query.addr != nullptr) refuse_address();
      if (query.filter_mask != nullptr) *query.filter_mask = 0;
      if (query.size != nullptr) *query.size = size_at(query.offset);
      return 0;
    }
    case H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_IDX:
    case H5VL_NATIVE_DATASET_CHUNK_ITER:
      refuse_address();
    default:
      return std::nullopt;
  }
}

}  // namespace

herr_t dataset_get(void* handle, H5VL_dataset_get_args_t* arguments, hid_t transfer, void** request) {
  const auto pass_on = [&] { return h5().native().dataset_cls.get(handle, arguments, transfer, request); };
  const H5VL_dataset_get_t what = arguments->op_type;
  if (what != H5VL_DATASET_GET_DCPL && what != H5VL_DATASET_GET_SPACE_STATUS && what != H5VL_DATASET_GET_STORAGE_SIZE) {
    return pass_on();
  }
  const std::shared_ptr<Dataset> dataset = Session::current().handle(handle).dataset;
  if (dataset == nullptr) return pass_on();

  if (what == H5VL_DATASET_GET_DCPL) {
    Id properties = dataset_properties(handle);
    dataset->requested.restore(properties);
    arguments->args.get_dcpl.dcpl_id = properties.release();
  } else if (what == H5VL_DATASET_GET_STORAGE_SIZE && dataset->requested.is_unfiltered) {
    *arguments->args.get_storage_size.storage_size = unfiltered_storage_size(handle, *dataset, transfer);
  } else if (what == H5VL_DATASET_GET_SPACE_STATUS &&
             (dataset->requested.is_contiguous ||
              (dataset->requested.is_unfiltered && counts_as_allocated(*dataset)))) {
    const bool is_allocated = unfiltered_storage_size(handle, *dataset, transfer) > 0;
    *arguments->args.get_space_status.status =
        is_allocated ? H5D_SPACE_STATUS_ALLOCATED : H5D_SPACE_STATUS_NOT_ALLOCATED;
  } else if (File* file = file_with_ranks(*dataset)) {
    const StagedOnRanks staged(handle, dataset, *file);
    if (what == H5VL_DATASET_GET_STORAGE_SIZE) {
      if (pass_on() < 0) return -1;
      hsize_t& size = *arguments->args.get_storage_size.storage_size;
      size = staged.size_after_drain(size);
      return 0;
    }
    const uint64_t chunks = indexed_chunks(handle, transfer) + staged.new_chunks();
    const bool is_whole = chunks == chunks_in_extent(dataset->geometry);
    *arguments->args.get_space_status.status = chunks == 0 ? H5D_SPACE_STATUS_NOT_ALLOCATED
                                               : is_whole  ? H5D_SPACE_STATUS_ALLOCATED
                                                           : H5D_SPACE_STATUS_PART_ALLOCATED;
  } else {
    drain_dataset(*dataset, Need::index);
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
    if (dataset->requested.is_unfiltered && operation != H5VL_NATIVE_DATASET_FORMAT_CONVERT) {
      return answer_as_unfiltered(handle, dataset, operation, *static_cast<Arguments*>(arguments->args), transfer);
    }
    if (dataset->requested.deflate) {
      if (const auto result = answer_as_deflated(handle, dataset, operation, *static_cast<Arguments*>(arguments->args)))
        return *result;
    }
    if (File* file = file_with_ranks(*dataset)) {
      // HDF5 would give every rank's chunk the same address.
      if (operation == H5VL_NATIVE_DATASET_CHUNK_WRITE)
        return write_encoded_chunk(handle, dataset, *dataset->coding.format, chunk_write_from(arguments->args)), 0;
      const std::optional<herr_t> result = answer_on_ranks({handle, dataset, *file}, handle, *dataset, operation,
                                                           *static_cast<Arguments*>(arguments->args), transfer);
      if (result) return *result;
    }
    const bool reads = operation == H5VL_NATIVE_DATASET_CHUNK_READ;
    const bool counts =
        operation == H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE || operation == H5VL_NATIVE_DATASET_GET_NUM_CHUNKS;
    if (operation != H5VL_NATIVE_DATASET_GET_CHUNK_INDEX_TYPE)
      drain_dataset(*dataset, reads || counts ? Need::index : Need::bytes);
    if (reads && read_staged_chunk(handle, *dataset, *static_cast<ChunkReadArguments*>(arguments->args))) return 0;
    if (operation == H5VL_NATIVE_DATASET_CHUNK_WRITE)
      return write_chunk_natively(handle, *dataset, arguments, transfer);
  }
  return calling_back([&] { return h5().native().dataset_cls.optional(handle, arguments, transfer, request); });
}

}  // namespace hcompress::vol
