// The callbacks that do more than pass a call on. They may throw: connector.cpp reports it to HDF5. A failure of the
// native connector is returned instead, with its error stack untouched.
#pragma once

#include "vol/hdf5/library.h"

namespace hcompress::vol {

void* file_create(const char* name, unsigned flags, hid_t creation, hid_t access, hid_t transfer, void** request);
void* file_open(const char* name, unsigned flags, hid_t access, hid_t transfer, void** request);
herr_t file_specific(void* object, H5VL_file_specific_args_t* arguments, hid_t transfer, void** request);
herr_t file_optional(void* object, H5VL_optional_args_t* arguments, hid_t transfer, void** request);
herr_t file_get(void* object, H5VL_file_get_args_t* arguments, hid_t transfer, void** request);
herr_t file_close(void* handle, hid_t transfer, void** request);
// HDF5 calls this before it closes what the program left open, at exit or within MPI_Finalize.
void drain_at_shutdown(void* library);

void* dataset_create(void* object, const H5VL_loc_params_t* location, const char* name, hid_t link_creation, hid_t type,
                     hid_t space, hid_t creation, hid_t access, hid_t transfer, void** request);
void* dataset_open(void* object, const H5VL_loc_params_t* location, const char* name, hid_t access, hid_t transfer,
                   void** request);
herr_t dataset_specific(void* handle, H5VL_dataset_specific_args_t* arguments, hid_t transfer, void** request);
herr_t dataset_close(void* handle, hid_t transfer, void** request);
// Takes note of a dataset that has just been opened, or closes it and throws.
void adopt_dataset(void* handle, hid_t transfer);

herr_t dataset_read(size_t count, void* handles[], hid_t memory_types[], hid_t memory_spaces[], hid_t file_spaces[],
                    hid_t transfer, void* buffers[], void** request);
herr_t dataset_write(size_t count, void* handles[], hid_t memory_types[], hid_t memory_spaces[], hid_t file_spaces[],
                     hid_t transfer, const void* buffers[], void** request);

herr_t dataset_get(void* handle, H5VL_dataset_get_args_t* arguments, hid_t transfer, void** request);
herr_t dataset_optional(void* handle, H5VL_optional_args_t* arguments, hid_t transfer, void** request);

void* group_create(void* object, const H5VL_loc_params_t* location, const char* name, hid_t link_creation,
                   hid_t creation, hid_t access, hid_t transfer, void** request);
herr_t group_specific(void* object, H5VL_group_specific_args_t* arguments, hid_t transfer, void** request);
herr_t group_close(void* handle, hid_t transfer, void** request);
herr_t link_specific(void* object, const H5VL_loc_params_t* location, H5VL_link_specific_args_t* arguments,
                     hid_t transfer, void** request);
void* object_open(void* object, const H5VL_loc_params_t* location, H5I_type_t* type, hid_t transfer, void** request);
herr_t object_copy(void* source, const H5VL_loc_params_t* source_location, const char* source_name, void* destination,
                   const H5VL_loc_params_t* destination_location, const char* destination_name, hid_t copying,
                   hid_t link_creation, hid_t transfer, void** request);
herr_t object_specific(void* object, const H5VL_loc_params_t* location, H5VL_object_specific_args_t* arguments,
                       hid_t transfer, void** request);

// For an object that is made without a name or loses one: closing it, or a group above it, may delete it.
void expect_unlinked(void* object, H5I_type_t type);
bool closing_deletes(void* object, H5I_type_t type);
// For the flush of a single object.
void flush_if_atomic(void* object, H5I_type_t type);

}  // namespace hcompress::vol
