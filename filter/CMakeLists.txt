set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10 REQUIRED COMPONENTS C)
set(HDF5_VERSION ${HDF5_VERSION} PARENT_SCOPE)
set(HDF5_IS_PARALLEL ${HDF5_IS_PARALLEL} PARENT_SCOPE)

# The plugins take types and constants from the headers, and the functions from whichever HDF5 loads them.
add_library(hcompress_hdf5_headers INTERFACE)
target_include_directories(hcompress_hdf5_headers SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
if(HDF5_IS_PARALLEL)
  find_package(MPI REQUIRED COMPONENTS C)
  target_include_directories(hcompress_hdf5_headers SYSTEM INTERFACE ${MPI_C_INCLUDE_DIRS})
  target_compile_definitions(hcompress_hdf5_headers INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

add_library(hcompress_filter_support STATIC cd_values.cpp datatype.cpp host.cpp)
target_link_libraries(hcompress_filter_support PUBLIC hcompress ${CMAKE_DL_LIBS} PRIVATE hcompress_hdf5_headers)
set_target_properties(hcompress_filter_support PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(hcompress_filter MODULE lossy.cpp plugin.cpp)
target_link_libraries(hcompress_filter PRIVATE hcompress_filter_support hcompress_hdf5_headers)
# An undefined symbol would be a direct call to HDF5. And HDF5 keeps pointers into plugins that it has closed.
target_link_options(hcompress_filter PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(hcompress_filter PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${HCOMPRESS_PLUGIN_DIR}
  INSTALL_RPATH $ORIGIN/../..)
install(TARGETS hcompress_filter LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${HCOMPRESS_PLUGIN_DIR})
