// What keeps an error bound from touching anything but the floats that it was meant for.
#pragma once

#include <H5Ipublic.h>

#include "codecs/base/bytes.h"
#include "filter/cd_values.h"
#include "filter/host.h"

namespace hcompress::filter {

// Adds the floats of the dataset's own fill value, if the program set one, to those that stay exact.
void protect_dataset_fill(const Host& host, hid_t dcpl, hid_t type, Parameters& parameters);

// Whether the bytes could be what HDF5 stores for variable-length data. Before 2.1 it skips set_local for those, so
// the layout may then be that of the floats for which a property list was used before.
bool could_be_heap_references(ByteView chunk);

}  // namespace hcompress::filter
