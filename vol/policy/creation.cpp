#include "vol/policy/creation.h"

#include <stdexcept>

#include "codecs/chunk/chunk.h"
#include "config/log.h"
#include "engine/staging/stager.h"
#include "filter/datatype.h"
#include "vol/hdf5/conversion.h"
#include "vol/hdf5/selection.h"

namespace hcompress::vol {
namespace {

constexpr const char* kRead = "read a dataset's creation properties";
constexpr const char* kChange = "change a dataset's creation properties";
// Below this, a chunk's headers and index entry outweigh what compression saves.
constexpr uint64_t kLeastChunkBytes = 1024;

uint64_t bytes_in(const Coords& dims, size_t element_size) {
  uint64_t bytes = 0;
  return __builtin_mul_overflow(product(dims), element_size, &bytes) ? UINT64_MAX : bytes;
}

StoredProperties with_filters(const NewDataset& dataset, config::Format format, const engine::Options& options,
                              const RequestedLayout& requested) {
  StoredProperties stored{Id(h5().H5Pcopy(dataset.properties), kChange)};
  if (format != config::Format::gzip) {
    if (check(h5().H5Zfilter_avail(filter::kFilterId), "look for the filter") == 0)
      throw std::runtime_error("HDF5 cannot find the hcompress filter: add its directory to HDF5_PLUGIN_PATH");
    set_own_filter(stored.properties, options, requested);
    return stored;
  }
  if (check(h5().H5Zfilter_avail(H5Z_FILTER_DEFLATE), "look for the filter") == 0)
    throw std::runtime_error("this HDF5 was built without deflate, which `format: gzip` needs");
  set_deflate_filters(stored.properties, options.priority, requested);
  if (!options.accuracy.is_lossy()) return stored;
  filter::Parameters parameters{options, {filter::fields_of(h5().host(), dataset.type), {}}};
  parameters.options.accuracy.dataset_fills.clear();
  filter::protect_dataset_fill(h5().host(), dataset.properties, dataset.type, parameters);
  stored.rounding = parameters.options.accuracy;
  return stored;
}

// Why the configuration leaves it alone.
std::optional<std::string> reason_to_skip(const NewDataset& dataset, const std::string& path, uint64_t size,
                                          const config::Datasets& wanted) {
  if (!dataset.has_name && !(wanted.exclude.empty() && wanted.include == config::Datasets().include))
    return "`include` and `exclude` cannot tell whether to compress a dataset that is named later";
  return wanted.reason_to_skip(path, size);
}

engine::Options options_for(const NewDataset& dataset, const std::string& path, const config::Config& config) {
  engine::Options options = engine::options_for(config, path);
  // The name that it gets later may be one that an earlier rule keeps exact.
  if (!dataset.has_name && options.accuracy.is_lossy() && config.datasets.rules.front().match != "*")
    options.accuracy = {};
  return options;
}

// Or it would be shown as one that was asked for without filters.
StoredProperties without_mark(const NewDataset& dataset, const KnownFilters& known) {
  if (!known.requested.is_unfiltered) return {};
  StoredProperties stored{Id(h5().H5Pcopy(dataset.properties), kChange)};
  RequestedLayout{.deflate = known.deflate}.restore(stored.properties);
  return stored;
}

StoredProperties properties_for_filtered(const NewDataset& dataset, const config::Config& config) {
  const KnownFilters known = find_known_filters(dataset.properties, dataset.type);
  if (!known.own && !known.deflate) return {};
  const bool needs_path = !config.datasets.rules.empty() || config.compression.format == config::Format::hcompress;
  const std::string path = needs_path ? dataset.path() : "";
  const config::Format format = config.compression_for(path).format;
  // The program may have copied the properties of a dataset that the connector had given its filters.
  if (known.own && (format == config::Format::gzip || known.own->connector_flags != 0))
    return with_filters(dataset, format, known.own->options, {});
  if (known.own) return {};
  if (format != config::Format::hcompress) return without_mark(dataset, known);
  const size_t element_size = h5().H5Tget_size(dataset.type);
  const uint64_t size = bytes_in(extent_of(dataset.space).max_dims, element_size);
  if (reason_to_skip(dataset, path, size, config.datasets) ||
      !fits_in_chunk(chunk_of(dataset.properties), element_size))
    return without_mark(dataset, known);
  return with_filters(dataset, format, options_for(dataset, path, config), {.deflate = known.deflate});
}

// One that can grow is taken for a few chunks at least: enough for a field's records, and not for a time axis.
uint64_t likely_bytes(const NewDataset& dataset, const Extent& extent) {
  constexpr uint64_t kFewChunks = 8;
  const size_t element_size = h5().H5Tget_size(dataset.type);
  const uint64_t present = bytes_in(extent.dims, element_size);
  if (extent.dims == extent.max_dims) return present;
  return std::max(present, kFewChunks * bytes_in(chunk_of(dataset.properties), element_size));
}

// Why a dataset without filters cannot have any, whatever the configuration says.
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
  return nullptr;
}

StoredProperties properties_for_unfiltered(const NewDataset& dataset, const config::Config& config, Writers writers) {
  const Extent extent = extent_of(dataset.space);
  const size_t element_size = h5().H5Tget_size(dataset.type);
  const uint64_t size = bytes_in(extent.max_dims, element_size);
  if (size < config.datasets.min_size && !config::log_enabled(config::LogLevel::info)) return {};

  const std::string path = dataset.path();
  const config::Format format = config.compression_for(path).format;
  std::optional<std::string> reason = reason_to_skip(dataset, path, size, config.datasets);
  if (!reason && (extent.dims.empty() || size == 0)) reason = "it is a scalar or has no elements";
  if (const char* obstacle = reason ? nullptr : obstacle_to_filter(dataset, extent, config, writers)) reason = obstacle;
  const engine::Options options = reason ? engine::Options() : options_for(dataset, path, config);
  if (!reason && format != config::Format::gzip && !options.accuracy.is_lossy() &&
      !dataset.is_worth_the_plugin(likely_bytes(dataset, extent))) {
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
  StoredProperties stored = with_filters(dataset, format, options, requested);
  if (requested.is_contiguous) {
    const Coords chunk = dataset.chunk_if_contiguous(extent.dims, element_size);
    check(h5().H5Pset_chunk(stored.properties, static_cast<int>(chunk.size()), chunk.data()), kChange);
  }
  // Under MPI too: ranks that have not all loaded the filter would disagree on the size of a chunk of fill values.
  check(h5().H5Pset_alloc_time(stored.properties, H5D_ALLOC_TIME_INCR), kChange);
  config::log_debug(path, " is compressed by the connector");
  return stored;
}

}  // namespace

bool fits_in_chunk(const Coords& chunk, size_t element_size) {
  const uint64_t bytes = bytes_in(chunk, element_size);
  return bytes > 0 && bytes <= codecs::kMaxChunkSize;
}

StoredProperties properties_to_store(const NewDataset& dataset, const config::Config& config, Writers writers) {
  if (has_filters(dataset.properties)) return properties_for_filtered(dataset, config);
  return properties_for_unfiltered(dataset, config, writers);
}

}  // namespace hcompress::vol
