/* HDF5's filter callbacks, for any filter ID. */
#pragma once

#include <hdf5.h>

#ifdef __cplusplus
extern "C" {
#endif

/* HDF5 tells set_local neither its ID nor who calls, so plugin.c adds them. */
herr_t hcompress_filter_set_local(H5Z_filter_t id, const void* caller, hid_t dcpl, hid_t type);
size_t hcompress_filter_apply(unsigned flags, size_t count, const unsigned* values, size_t size, size_t* capacity,
                              void** buffer);

#ifdef __cplusplus
}
#endif
