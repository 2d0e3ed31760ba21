// The connector's information in a file access property list: the text after its name in HDF5_VOL_CONNECTOR.
#pragma once

#include "config/config.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

// Throws std::invalid_argument with the cause.
config::Config load_settings(hid_t access_properties);

// HDF5's callbacks for the information, which is a C string or null. Nothing is checked before a file is opened,
// because an error while HDF5 starts up reaches nobody.
void* copy_settings(const void* text);
herr_t compare_settings(int* order, const void* first, const void* second);
herr_t free_settings(void* text);
herr_t settings_to_string(const void* text, char** string);
herr_t settings_from_string(const char* string, void** text);

}  // namespace hcompress::vol
