set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C)
if(HDF5_VERSION VERSION_LESS 1.14)
  message(STATUS "Building the filter alone: the connector needs HDF5 1.14 or later, and this is ${HDF5_VERSION}")
  return()
endif()

hcompress_add_sources()
hcompress_add_plugin(hcompress_connector plugin.c)

# For the examples and the tests, which link HDF5 as any program does. The connector itself needs no MPI to build.
if(HDF5_IS_PARALLEL AND NOT SKBUILD)
  find_package(MPI REQUIRED COMPONENTS C)
  add_library(hcompress_parallel_program INTERFACE)
  target_link_libraries(hcompress_parallel_program INTERFACE
    hcompress_hdf5_headers ${HDF5_C_LIBRARIES} ${MPI_C_LIBRARIES} Threads::Threads)
endif()
