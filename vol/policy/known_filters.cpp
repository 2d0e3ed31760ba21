#include "vol/policy/known_filters.h"

#include <stdexcept>

#include "vol/hdf5/conversion.h"

namespace hcompress::vol {
namespace {

using codecs::DeflatePipeline;
using Filter = DeflatePipeline::Filter;

constexpr const char* kRead = "read a dataset's creation properties";
constexpr const char* kChange = "change a dataset's creation properties";

// The flags of docs/format.md. With a level of deflate, the two middle fields say which other filters it had.
constexpr uint8_t kAddedFilter = 1;
constexpr uint8_t kWasContiguous = 2;
constexpr uint8_t kWasShuffled = 2;
constexpr int kAllocationShift = 2;
constexpr int kChecksumShift = 2;
constexpr int kLevelShift = 4;

struct StoredFilter {
  H5Z_filter_t id = H5Z_FILTER_NONE;
  bool is_optional = false;
  size_t count = filter::kMaxCdValues;
  std::array<unsigned, filter::kMaxCdValues> values{};
};

std::vector<StoredFilter> filters_of(hid_t properties) {
  std::vector<StoredFilter> filters(check(h5().H5Pget_nfilters(properties), kRead));
  for (unsigned index = 0; StoredFilter& one : filters) {
    unsigned flags = 0;
    one.id = check(h5().H5Pget_filter2(properties, index++, &flags, &one.count, one.values.data(), 0, nullptr, nullptr),
                   kRead);
    one.is_optional = (flags & H5Z_FLAG_OPTIONAL) != 0;
  }
  return filters;
}

std::optional<DeflatePipeline> pipeline_of(std::span<const StoredFilter> filters, size_t element_size) {
  DeflatePipeline pipeline{{}, 0, element_size};
  for (const auto& [id, is_optional, count, values] : filters) {
    if (id < H5Z_FILTER_DEFLATE || id > H5Z_FILTER_FLETCHER32 || count > 1) return std::nullopt;
    if (id == H5Z_FILTER_DEFLATE) pipeline.level = count == 1 && values[0] <= 9 ? static_cast<int>(values[0]) : -1;
    // It has none until the dataset is made.
    if (id == H5Z_FILTER_SHUFFLE && count == 1) pipeline.element_size = values[0];
    pipeline.filters.push_back(static_cast<Filter>(id));
  }
  // An HDF5 without zlib stores such a dataset as it is, and could not read ours.
  const bool is_usable = pipeline.is_valid() && check(h5().H5Zfilter_avail(H5Z_FILTER_DEFLATE), kRead) > 0;
  return is_usable ? std::optional(pipeline) : std::nullopt;
}

// Deflate has no room for flags. So the connector makes shuffle mandatory and deflate optional, which no function of
// HDF5 does, and gives a dataset that was contiguous an even level.
RequestedLayout layout_behind(std::span<const StoredFilter> filters) {
  if (filters.size() != 2 || filters[0].id != H5Z_FILTER_SHUFFLE || filters[0].is_optional || !filters[1].is_optional)
    return {};
  const bool is_contiguous = filters[1].values[0] % 2 == 0;
  return {true, is_contiguous, is_contiguous ? H5D_ALLOC_TIME_LATE : H5D_ALLOC_TIME_DEFAULT};
}

void add_filter(hid_t properties, H5Z_filter_t id, bool is_optional, std::span<const unsigned> values = {}) {
  check(h5().H5Pset_filter(properties, id, is_optional ? H5Z_FLAG_OPTIONAL : 0, values.size(), values.data()), kChange);
}

void remove_filters(hid_t properties) { check(h5().H5Premove_filter(properties, H5Z_FILTER_ALL), kChange); }

void add_filters(hid_t properties, const DeflatePipeline& pipeline) {
  for (const Filter filter : pipeline.filters) {
    const std::array value{static_cast<unsigned>(filter == Filter::deflate ? pipeline.level : pipeline.element_size)};
    const bool has_value = filter != Filter::fletcher32;
    add_filter(properties, static_cast<H5Z_filter_t>(filter), has_value, std::span(value).first(has_value ? 1 : 0));
  }
}

}  // namespace

RequestedLayout RequestedLayout::from_flags(uint8_t flags, size_t element_size) {
  if (const int level = (flags >> kLevelShift) - 1; level >= 0) {
    DeflatePipeline pipeline{{Filter::deflate}, std::min(level, 9), element_size};
    std::vector<Filter>& filters = pipeline.filters;
    if ((flags & kWasShuffled) != 0) filters.insert(filters.begin(), Filter::shuffle);
    if (const int place = flags >> kChecksumShift & 3; place > 0)
      filters.insert(filters.begin() + std::min<std::ptrdiff_t>(place - 1, std::ssize(filters)), Filter::fletcher32);
    return {.deflate = pipeline};
  }
  return {.is_unfiltered = (flags & kAddedFilter) != 0,
          .is_contiguous = (flags & kAddedFilter) != 0 && (flags & kWasContiguous) != 0,
          .allocation = static_cast<H5D_alloc_time_t>((flags >> kAllocationShift) & 3)};
}

uint8_t RequestedLayout::flags() const {
  if (deflate) {
    return (deflate->bit_of(Filter::shuffle) != 0 ? kWasShuffled : 0) |
           std::bit_width(deflate->bit_of(Filter::fletcher32)) << kChecksumShift | (deflate->level + 1) << kLevelShift;
  }
  return (is_unfiltered ? kAddedFilter : 0) | (is_contiguous ? kWasContiguous : 0) | (allocation << kAllocationShift);
}

void RequestedLayout::restore(hid_t properties) const {
  if (hides_filters()) remove_filters(properties);
  if (deflate) return add_filters(properties, *deflate);
  if (flags() == 0) return;
  const H5D_alloc_time_t wanted = allocation == H5D_ALLOC_TIME_DEFAULT ? allocation_of(properties) : allocation;
  if (is_contiguous) check(h5().H5Pset_layout(properties, H5D_CONTIGUOUS), kChange);
  // Only the default follows the layout, should the program change that in its copy.
  check(h5().H5Pset_alloc_time(properties, H5D_ALLOC_TIME_DEFAULT), kChange);
  if (allocation_of(properties) != wanted) check(h5().H5Pset_alloc_time(properties, wanted), kChange);
}

KnownFilters find_known_filters(hid_t properties, hid_t type) {
  const std::vector<StoredFilter> filters = filters_of(properties);
  const size_t element_size = h5().H5Tget_size(type);
  const bool is_own = filters.size() == 1 && filters[0].id == filter::kFilterId;
  const std::optional<DeflatePipeline> deflate = pipeline_of(filters, element_size);
  KnownFilters known;
  if (!is_own && !deflate) {
    known.obstacle = "its filters are neither hcompress alone, nor deflate with shuffle and fletcher32 at most";
  } else if (h5().H5Pget_layout(properties) != H5D_CHUNKED || leaves_edges_unfiltered(properties)) {
    known.obstacle = "it leaves some chunks unfiltered";
  } else if (!is_self_contained(type)) {
    known.obstacle = "its type has variable-length data or references";
  } else if (deflate) {
    known.deflate = deflate;
    known.requested = layout_behind(filters);
  } else if (filters[0].count > filters[0].values.size()) {
    known.obstacle = "its filter has too many parameters";
  } else {
    try {
      known.own = filter::unpack_parameters({filters[0].values.data(), filters[0].count});
      known.requested = RequestedLayout::from_flags(known.own->connector_flags, element_size);
    } catch (const std::invalid_argument& error) {
      known.obstacle = error.what();  // the filter will report it
    }
  }
  return known;
}

void set_own_filter(hid_t properties, const engine::Options& options, const RequestedLayout& requested) {
  remove_filters(properties);
  add_filter(properties, filter::kFilterId, true, filter::pack_options(options, requested.flags()));
}

void set_deflate_filters(hid_t properties, config::Priority priority, const RequestedLayout& requested) {
  // By priority, for a dataset that was chunked and for one that was contiguous.
  constexpr std::array<std::array<unsigned, 2>, 3> kLevels{{{3, 4}, {1, 2}, {9, 8}}};
  const size_t column = requested.is_contiguous || !requested.is_unfiltered ? 1 : 0;
  remove_filters(properties);
  add_filter(properties, H5Z_FILTER_SHUFFLE, !requested.is_unfiltered);
  add_filter(properties, H5Z_FILTER_DEFLATE, true, {&kLevels.at(static_cast<size_t>(priority))[column], 1});
}

bool leaves_edges_unfiltered(hid_t properties) {
  unsigned options = 0;
  check(h5().H5Pget_chunk_opts(properties, &options), kRead);
  return (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0;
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

}  // namespace hcompress::vol
