#include "vol/policy/creation.h"

#include <stdexcept>

#include "codecs/chunk/chunk.h"
#include "config/log.h"
#include "engine/staging/stager.h"
#include "vol/hdf5/conversion.h"
#include "vol/hdf5/selection.h"

namespace hcompress::vol {
namespace {

constexpr const char* kRead = "read a dataset's creation properties";
constexpr const char* kChange = "change a dataset's creation properties";
// Below this, a chunk's headers and index entry outweigh what compression saves.
constexpr uint64_t kLeastChunkBytes = 1024;

constexpr uint8_t kAddedFilter = 1;
constexpr uint8_t kWasContiguous = 2;
constexpr int kAllocationShift = 2;

bool leaves_edges_unfiltered(hid_t properties) {
  unsigned options = 0;
  check(h5().H5Pget_chunk_opts(properties, &options), kRead);
  return (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0;
}

uint64_t bytes_in(const Coords& dims, size_t element_size) {
  uint64_t bytes = 0;
  return __builtin_mul_overflow(product(dims), element_size, &bytes) ? UINT64_MAX : bytes;
}

Id with_filter(hid_t properties, const engine::Options& options, const RequestedLayout& requested) {
  Id stored(h5().H5Pcopy(properties), kChange);
  const std::vector<unsigned> values = filter::pack_options(options, requested.flags());
  check(h5().H5Premove_filter(stored, H5Z_FILTER_ALL), kChange);
  check(h5().H5Pset_filter(stored, filter::kFilterId, H5Z_FLAG_OPTIONAL, values.size(), values.data()), kChange);
  return stored;
}

// The program may have copied the properties of a dataset that the connector had given the filter.
Id properties_with_own_filter(const NewDataset& dataset) {
  const OwnFilter own = find_own_filter(dataset.properties, dataset.type);
  if (!own.parameters || own.parameters->connector_flags == 0) return {};
  return with_filter(dataset.properties, own.parameters->options, {});
}

// One that can grow is taken for a few chunks at least: enough for a field's records, and not for a time axis.
uint64_t likely_bytes(const NewDataset& dataset, const Extent& extent) {
  constexpr uint64_t kFewChunks = 8;
  const size_t element_size = h5().H5Tget_size(dataset.type);
  const uint64_t present = bytes_in(extent.dims, element_size);
  if (extent.dims == extent.max_dims) return present;
  return std::max(present, kFewChunks * bytes_in(chunk_of(dataset.properties), element_size));
}

// Why a dataset without filters cannot have ours, whatever the configuration says.
const char* obstacle_to_filter(const NewDataset& dataset, const Extent& extent, const config::Config& config,
                               Writers writers) {
  const size_t element_size = h5().H5Tget_size(dataset.type);
  switch (check(h5().H5Pget_layout(dataset.properties), kRead)) {
    case H5D_CONTIGUOUS:
      if (check(h5().H5Pget_external_count(dataset.properties), kRead) > 0) return "its data is in external files";
      if (extent.dims != extent.max_dims) return "it is contiguous and extendible";
      if (!fits_in_chunk({1}, element_size)) return "its elements are too large";
      break;
    case H5D_CHUNKED: {
      const Coords chunk = chunk_of(dataset.properties);
      if (!fits_in_chunk(chunk, element_size)) return "its chunks are too large";
      if (bytes_in(chunk, element_size) < std::min(kLeastChunkBytes, config.datasets.min_size)) {
        return "its chunks are too small to gain";
      }
      if (leaves_edges_unfiltered(dataset.properties)) return "it leaves partial chunks unfiltered";
      break;
    }
    default:
      return "it is compact or virtual";
  }
  if (!is_self_contained(dataset.type)) return "its type has variable-length data or references";
  if (dataset.slab_bytes == 0) return "its chunks would each be padded to the file's alignment";
  if (writers == Writers::several_atomically) return "the file is in MPI's atomic mode";
  if (writers == Writers::one && allocation_of(dataset.properties) == H5D_ALLOC_TIME_EARLY) {
    return "the program asked for its space to be allocated early";
  }
  if (check(h5().H5Zfilter_avail(filter::kFilterId), "look for the filter") == 0) {
    throw std::runtime_error("HDF5 cannot find the hcompress filter: add its directory to HDF5_PLUGIN_PATH");
  }
  return nullptr;
}

Id properties_with_added_filter(const NewDataset& dataset, const config::Config& config, Writers writers) {
  const Extent extent = extent_of(dataset.space);
  const size_t element_size = h5().H5Tget_size(dataset.type);
  const uint64_t size = bytes_in(extent.max_dims, element_size);
  if (size < config.datasets.min_size && !config::log_enabled(config::LogLevel::info)) return {};

  const std::string path = dataset.path();
  const config::Datasets& wanted = config.datasets;
  std::optional<std::string> reason = wanted.reason_to_skip(path, size);
  if (!dataset.has_name && !(wanted.exclude.empty() && wanted.include == config::Datasets().include)) {
    reason = "`include` and `exclude` cannot tell whether to compress a dataset that is named later";
  }
  if (!reason && (extent.dims.empty() || size == 0)) reason = "it is a scalar or has no elements";
  if (const char* obstacle = reason ? nullptr : obstacle_to_filter(dataset, extent, config, writers)) reason = obstacle;
  engine::Options options = reason ? engine::Options() : engine::options_for(config, path);
  if (!reason && !options.accuracy.is_lossy() && !dataset.is_worth_the_plugin(likely_bytes(dataset, extent))) {
    reason = "the file would need the plugin for next to no gain";
  }
  if (reason) {
    config::log_info(path, " passes through: ", *reason);
    return {};
  }

  RequestedLayout requested{.is_unfiltered = true,
                            .is_contiguous = h5().H5Pget_layout(dataset.properties) == H5D_CONTIGUOUS};
  // Under MPI, HDF5 itself turns an unfiltered dataset's allocation to early.
  requested.allocation = writers == Writers::one ? allocation_of(dataset.properties) : H5D_ALLOC_TIME_EARLY;
  // The name that it gets later may be one that an earlier rule keeps exact.
  if (!dataset.has_name && options.accuracy.is_lossy() && wanted.rules.front().match != "*") options.accuracy = {};
  Id stored = with_filter(dataset.properties, options, requested);
  if (requested.is_contiguous) {
    const Coords chunk = dataset.chunk_if_contiguous(extent.dims, element_size);
    check(h5().H5Pset_chunk(stored, static_cast<int>(chunk.size()), chunk.data()), kChange);
  }
  // Under MPI too: ranks that have not all loaded the filter would disagree on the size of a chunk of fill values.
  check(h5().H5Pset_alloc_time(stored, H5D_ALLOC_TIME_INCR), kChange);
  config::log_debug(path, " is compressed by the connector");
  return stored;
}

}  // namespace

RequestedLayout RequestedLayout::from_flags(uint8_t flags) {
  return {.is_unfiltered = (flags & kAddedFilter) != 0,
          .is_contiguous = (flags & kAddedFilter) != 0 && (flags & kWasContiguous) != 0,
          .allocation = static_cast<H5D_alloc_time_t>((flags >> kAllocationShift) & 3)};
}

uint8_t RequestedLayout::flags() const {
  return (is_unfiltered ? kAddedFilter : 0) | (is_contiguous ? kWasContiguous : 0) | (allocation << kAllocationShift);
}

void RequestedLayout::restore(hid_t properties) const {
  if (flags() == 0) return;
  const H5D_alloc_time_t wanted = allocation == H5D_ALLOC_TIME_DEFAULT ? allocation_of(properties) : allocation;
  if (is_unfiltered) check(h5().H5Premove_filter(properties, H5Z_FILTER_ALL), kChange);
  if (is_contiguous) check(h5().H5Pset_layout(properties, H5D_CONTIGUOUS), kChange);
  // Only the default follows the layout, should the program change that in its copy.
  check(h5().H5Pset_alloc_time(properties, H5D_ALLOC_TIME_DEFAULT), kChange);
  if (allocation_of(properties) != wanted) check(h5().H5Pset_alloc_time(properties, wanted), kChange);
}

OwnFilter find_own_filter(hid_t properties, hid_t type) {
  OwnFilter own;
  std::array<unsigned, filter::kMaxCdValues> values{};
  size_t count = values.size();
  if (check(h5().H5Pget_nfilters(properties), kRead) != 1 ||
      check(h5().H5Pget_filter2(properties, 0, nullptr, &count, values.data(), 0, nullptr, nullptr), kRead) !=
          filter::kFilterId) {
    own.obstacle = "it has a filter other than hcompress";
  } else if (h5().H5Pget_layout(properties) != H5D_CHUNKED || leaves_edges_unfiltered(properties)) {
    own.obstacle = "it leaves some chunks unfiltered";
  } else if (!is_self_contained(type)) {
    own.obstacle = "its type has variable-length data or references";
  } else if (count > values.size()) {
    own.obstacle = "its filter has too many parameters";
  } else {
    try {
      own.parameters = filter::unpack_parameters({values.data(), count});
    } catch (const std::invalid_argument& error) {
      own.obstacle = error.what();  // the filter will report it
    }
  }
  return own;
}

// Most small datasets have the default properties, and each look into them costs a twentieth of creating one.
bool has_filters(hid_t properties) {
  return properties != *h5().H5P_LST_DATASET_CREATE_ID_g && check(h5().H5Pget_nfilters(properties), kRead) > 0;
}

bool is_plain(hid_t properties) {
  return properties == *h5().H5P_LST_DATASET_CREATE_ID_g ||
         (!has_filters(properties) && check(h5().H5Pget_layout(properties), kRead) != H5D_VIRTUAL);
}

H5D_alloc_time_t allocation_of(hid_t properties) {
  H5D_alloc_time_t allocation{};
  check(h5().H5Pget_alloc_time(properties, &allocation), kRead);
  return allocation;
}

Coords chunk_of(hid_t properties) {
  Coords chunk(H5S_MAX_RANK);
  chunk.resize(check(h5().H5Pget_chunk(properties, H5S_MAX_RANK, chunk.data()), kRead));
  return chunk;
}

bool fits_in_chunk(const Coords& chunk, size_t element_size) {
  const uint64_t bytes = bytes_in(chunk, element_size);
  return bytes > 0 && bytes <= codecs::kMaxChunkSize;
}

Id properties_to_store(const NewDataset& dataset, const config::Config& config, Writers writers) {
  if (has_filters(dataset.properties)) return properties_with_own_filter(dataset);
  return properties_with_added_filter(dataset, config, writers);
}

}  // namespace hcompress::vol
