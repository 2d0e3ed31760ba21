# What the filter's plugins and the read-only ones share.
include_guard(GLOBAL)

set(HCOMPRESS_FILTER_IDS 51267 CACHE STRING "The filter IDs to build a plugin for; see docs/filter-id.md")

# The plugins take types and constants from the headers, and the functions from whichever HDF5 calls them.
add_library(hcompress_hdf5_headers INTERFACE)
if(CMAKE_CROSSCOMPILING)
  # FindHDF5 would ask the build machine's h5cc.
  find_path(HDF5_INCLUDE_DIRS hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
else()
  set(HDF5_PREFER_PARALLEL ON)
  find_package(HDF5 1.10 REQUIRED COMPONENTS C)
endif()
target_include_directories(hcompress_hdf5_headers SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
if(HDF5_IS_PARALLEL)
  find_package(MPI REQUIRED COMPONENTS C)
  target_include_directories(hcompress_hdf5_headers SYSTEM INTERFACE ${MPI_C_INCLUDE_DIRS})
  target_compile_definitions(hcompress_hdf5_headers INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

# A plugin for each of the IDs after `folder`, which lies in the build's lib. `library` has the callbacks.
# The plugin for 51267 is called `name`, and the others have their ID after that. Sets `plugins` to their targets.
function(hcompress_add_filter_plugins name library folder)
  set(plugins "")
  foreach(id IN LISTS ARGN)
    string(REGEX REPLACE _51267$ "" plugin ${name}_${id})
    list(APPEND plugins ${plugin})
    add_library(${plugin} MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.c)
    target_include_directories(${plugin} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..)
    target_compile_definitions(${plugin} PRIVATE HCOMPRESS_PLUGIN_ID=${id})
    target_link_libraries(${plugin} PRIVATE ${library} hcompress_hdf5_headers)
    set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/${folder})
    if(MINGW)
      # Windows does not look for a plugin's DLLs beside it.
      target_link_options(${plugin} PRIVATE -static LINKER:--gc-sections)
    elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
      # An undefined symbol would be a direct call to HDF5, which also keeps pointers into plugins that it has closed.
      target_link_options(${plugin} PRIVATE LINKER:--no-undefined,-z,nodelete,--exclude-libs,ALL,--gc-sections)
    endif()
  endforeach()
  set(plugins ${plugins} PARENT_SCOPE)
endfunction()
