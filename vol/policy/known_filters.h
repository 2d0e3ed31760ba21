// The filters whose work the connector does, and how it shows a dataset with the properties that were asked for.
#pragma once

#include <optional>
#include <string>

#include "codecs/deflate/pipeline.h"
#include "filter/cd_values.h"
#include "vol/chunks/geometry.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

// How the program's properties differ from the stored ones. Our filter keeps it among its cd_values.
struct RequestedLayout {
  bool is_unfiltered = false;
  bool is_contiguous = false;
  H5D_alloc_time_t allocation = H5D_ALLOC_TIME_DEFAULT;  // the default stands for "as stored"
  std::optional<codecs::DeflatePipeline> deflate{};      // which our filter stands in for

  static RequestedLayout from_flags(uint8_t flags, size_t element_size);
  uint8_t flags() const;
  bool hides_filters() const { return is_unfiltered || deflate; }
  // Turns stored properties back into the program's.
  void restore(hid_t properties) const;
};

// It has one of the first two if that is all that it has, and sees every byte of the data.
struct KnownFilters {
  std::optional<filter::Parameters> own;
  std::optional<codecs::DeflatePipeline> deflate;
  RequestedLayout requested;
  std::string obstacle;  // otherwise, why not
};

KnownFilters find_known_filters(hid_t properties, hid_t type);

// Each replaces the filters.
void set_own_filter(hid_t properties, const engine::Options& options, const RequestedLayout& requested);
void set_deflate_filters(hid_t properties, config::Priority priority, const RequestedLayout& requested);

bool has_filters(hid_t properties);
// Without filters, and not virtual.
bool is_plain(hid_t properties);
bool leaves_edges_unfiltered(hid_t properties);
H5D_alloc_time_t allocation_of(hid_t properties);
Coords chunk_of(hid_t properties);

}  // namespace hcompress::vol
