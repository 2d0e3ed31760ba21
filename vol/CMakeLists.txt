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

# The parts that know nothing of HDF5.
add_library(hcompress_connector_core STATIC
  chunk_cache.cpp chunk_plan.cpp geometry.cpp pieces.cpp pipeline.cpp staged_chunk.cpp)
target_link_libraries(hcompress_connector_core PUBLIC hcompress)

add_library(hcompress_connector MODULE
  commit.cpp hot_data.cpp leftovers.cpp native_index.cpp opening.cpp stored_chunk.cpp superblock.cpp
  chunk_space.cpp communicator.cpp conversion.cpp creation.cpp dataset.cpp dataset_callbacks.cpp drain.cpp
  drain_with_ranks.cpp file_callbacks.cpp hdf5.cpp io_callbacks.cpp native.cpp object_callbacks.cpp plugin.cpp read.cpp
  destination.cpp filter_removal.cpp filter_use.cpp peer_reads.cpp shared_log.cpp
  selection.cpp session.cpp settings.cpp storage_callbacks.cpp write.cpp write_log.cpp)
target_link_libraries(hcompress_connector PRIVATE
  hcompress_connector_core hcompress_filter_support hcompress_hdf5_headers)
# An undefined symbol would be a direct call to HDF5. And HDF5 keeps pointers into plugins that it has closed.
target_link_options(hcompress_connector PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(hcompress_connector hcompress_connector_core PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_target_properties(hcompress_connector PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${HCOMPRESS_PLUGIN_DIR}
  INSTALL_RPATH $ORIGIN/../..)
install(TARGETS hcompress_connector LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${HCOMPRESS_PLUGIN_DIR})

if(HCOMPRESS_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  target_sources(hcompress_connector PRIVATE communicator_mpi.cpp)
  set_source_files_properties(communicator.cpp PROPERTIES COMPILE_DEFINITIONS HCOMPRESS_MPI)

  # For the examples and the tests, which link HDF5 as any program does.
  add_library(hcompress_parallel_program INTERFACE)
  target_link_libraries(hcompress_parallel_program INTERFACE
    hcompress_hdf5_headers ${HDF5_C_LIBRARIES} ${MPI_C_LIBRARIES})
endif()
