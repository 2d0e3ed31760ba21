set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C)
if(HDF5_VERSION VERSION_LESS 1.14)
  message(STATUS "Building the filter alone: the connector needs HDF5 1.14 or later, and this is ${HDF5_VERSION}")
  return()
endif()

option(HCOMPRESS_MPI "Let the connector stage files that MPI ranks share" ${HDF5_IS_PARALLEL})
if(HCOMPRESS_MPI AND NOT HDF5_IS_PARALLEL)
  message(FATAL_ERROR "HCOMPRESS_MPI needs a parallel HDF5, and the one in ${HDF5_INCLUDE_DIRS} is serial")
endif()

hcompress_add_sources()
hcompress_add_plugin(hcompress_connector plugin.c)

if(NOT HCOMPRESS_MPI)
  set_source_files_properties(mpi/communicator_mpi.cpp TARGET_DIRECTORY hcompress_layers PROPERTIES HEADER_FILE_ONLY ON)
else()
  find_package(MPI REQUIRED COMPONENTS C)
  set_source_files_properties(mpi/communicator.cpp TARGET_DIRECTORY hcompress_layers
    PROPERTIES COMPILE_DEFINITIONS HCOMPRESS_MPI)

  # For the examples and the tests, which link HDF5 as any program does.
  add_library(hcompress_parallel_program INTERFACE)
  target_link_libraries(hcompress_parallel_program INTERFACE
    hcompress_hdf5_headers ${HDF5_C_LIBRARIES} ${MPI_C_LIBRARIES})
endif()
