// What the filter learns from a datatype: its fields, and what an error bound must leave alone.
#pragma once

#include <H5Ipublic.h>

#include <vector>

#include "filter/cd_values.h"
#include "filter/host.h"

namespace hcompress::filter {

// The fields of one element of an HDF5 datatype. What has no better description is bytes.
std::vector<codecs::Field> fields_of(const Host& host, hid_t type);

// Adds the floats of the dataset's own fill value, if the program set one, to those that stay exact.
void protect_dataset_fill(const Host& host, hid_t dcpl, hid_t type, Parameters& parameters);

// Whether the bytes could be what HDF5 stores for variable-length data. Before 2.1 it skips set_local for those, so
// the layout may then be that of the floats for which a property list was used before.
bool could_be_heap_references(ByteView chunk);

}  // namespace hcompress::filter
