#pragma once

namespace hcompress::filter {

// Puts the exception being handled on the error stack of the HDF5 that `caller` lies in.
void push_error(const void* caller, const char* callback) noexcept;

}  // namespace hcompress::filter
