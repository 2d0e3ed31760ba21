/* What HDF5 loads. It takes one filter from each file, so this is compiled once for each HCOMPRESS_PLUGIN_ID. */
#include "filter/callbacks.h"

#ifdef _WIN32
#include <windows.h>
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

#ifndef HCOMPRESS_PLUGIN_READS_ONLY
static herr_t set_local(hid_t dcpl, hid_t type, hid_t space) {
  (void)space;
  return hcompress_filter_set_local(HCOMPRESS_PLUGIN_ID, __builtin_return_address(0), dcpl, type);
}
#endif

static const H5Z_class2_t kFilter = {
    .version = H5Z_CLASS_T_VERS,
    .id = HCOMPRESS_PLUGIN_ID,
    .name = "hcompress", /* HDF5 stores it in the file, and shows it to whoever lacks the plugin */
    .decoder_present = 1,
    .filter = hcompress_filter_apply,
#ifndef HCOMPRESS_PLUGIN_READS_ONLY
    .encoder_present = 1,
    .set_local = set_local,
#endif
};

/* HDF5 calls these on every plugin in its path, selected or not, so they start nothing. */
EXPORTED H5PL_type_t H5PLget_plugin_type(void) { return H5PL_TYPE_FILTER; }

EXPORTED const void* H5PLget_plugin_info(void) {
#ifdef _WIN32
  /* What -z nodelete does elsewhere: threads, and HDF5's own pointers, outlast its closing of the plugin. */
  HMODULE self = NULL;
  const DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
  if (!GetModuleHandleExA(flags, (const char*)&kFilter, &self)) return NULL;
#endif
  return &kFilter;
}
