#pragma once

#include <H5Ipublic.h>

#include <vector>

#include "codecs/values/layout.h"
#include "filter/host.h"

namespace hcompress::filter {

// The fields of one element of an HDF5 datatype. What has no better description is bytes.
std::vector<codecs::Field> fields_of(const Host& host, hid_t type);

}  // namespace hcompress::filter
