/* HDF5 calls these on every plugin in its path, selected or not, so they do nothing else. */
#include <H5PLextern.h>

const void* hcompress_filter_class(void);

H5PL_type_t H5PLget_plugin_type(void) { return H5PL_TYPE_FILTER; }
const void* H5PLget_plugin_info(void) { return hcompress_filter_class(); }
