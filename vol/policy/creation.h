// Which new datasets the connector compresses, and how it shows them with the properties that were asked for.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "config/config.h"
#include "filter/cd_values.h"
#include "vol/chunks/geometry.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

// How the stored properties differ from the program's. The filter keeps it among its cd_values.
struct RequestedLayout {
  bool is_unfiltered = false;
  bool is_contiguous = false;
  H5D_alloc_time_t allocation = H5D_ALLOC_TIME_DEFAULT;  // the default stands for "as stored"

  static RequestedLayout from_flags(uint8_t flags);
  uint8_t flags() const;
  // Turns stored properties back into the program's.
  void restore(hid_t properties) const;
};

struct OwnFilter {
  std::optional<filter::Parameters> parameters;  // if hcompress is the only filter, and sees every byte of the data
  std::string obstacle;                          // otherwise, why not
};

OwnFilter find_own_filter(hid_t properties, hid_t type);
bool has_filters(hid_t properties);
// Without filters, and not virtual.
bool is_plain(hid_t properties);
H5D_alloc_time_t allocation_of(hid_t properties);
Coords chunk_of(hid_t properties);
bool fits_in_chunk(const Coords& chunk, size_t element_size);

struct NewDataset {
  hid_t type;
  hid_t space;
  hid_t properties;
  bool has_name;
  std::function<std::string()> path;
  size_t slab_bytes;
  std::function<Coords(const Coords& dims, size_t element_size)> chunk_if_contiguous;
  std::function<bool(uint64_t likely_bytes)> is_worth_the_plugin;
};

enum class Writers : uint8_t { one, several, several_atomically };

// The properties to create the dataset with; invalid if they are the program's own.
Id properties_to_store(const NewDataset& dataset, const config::Config& config, Writers writers);

}  // namespace hcompress::vol
