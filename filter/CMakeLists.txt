set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10 REQUIRED COMPONENTS C)
set(HDF5_VERSION ${HDF5_VERSION} PARENT_SCOPE)
set(HDF5_IS_PARALLEL ${HDF5_IS_PARALLEL} PARENT_SCOPE)

# The library takes types and constants from the headers, and the functions from whichever HDF5 calls it.
add_library(hcompress_hdf5_headers INTERFACE)
target_include_directories(hcompress_hdf5_headers SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
if(HDF5_IS_PARALLEL)
  find_package(MPI REQUIRED COMPONENTS C)
  target_include_directories(hcompress_hdf5_headers SYSTEM INTERFACE ${MPI_C_INCLUDE_DIRS})
  target_compile_definitions(hcompress_hdf5_headers INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

hcompress_add_sources()
target_link_libraries(hcompress_layers PRIVATE hcompress_hdf5_headers ${CMAKE_DL_LIBS})
hcompress_add_plugin(hcompress_filter plugin.c)
