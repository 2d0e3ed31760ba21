cmake_minimum_required(VERSION 3.22)
project(hcompress VERSION 0.1.0 LANGUAGES C CXX)

option(HCOMPRESS_TESTS "Build the tests" OFF)
option(HCOMPRESS_FILTER_ONLY "Build only the filter's plugin, which needs neither Linux nor most libraries" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(HCOMPRESS_PLUGIN_DIR hcompress/plugins)
include(GNUInstallDirs)
# A site's libraries often live in modules that a job does not load.
option(CMAKE_INSTALL_RPATH_USE_LINK_PATH "Keep the dependencies' directories in what is installed" ON)
# Both trees have one layout. And the room that CMake would leave for a later path counts as the current directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
if(NOT HCOMPRESS_FILTER_ONLY)
  include(cmake/dependencies.cmake)
endif()

# A fused multiply-add rounds differently, and would make the stored bytes depend on the CPU.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-semantic-interposition)
find_package(Threads REQUIRED)

# A process keeps the first libstdc++ that it loads, and two would corrupt each other. So what the oldest one lacks
# comes from the compiler's archive.
set(HCOMPRESS_OLDEST_RUNTIME "" CACHE FILEPATH "The oldest libstdc++.so.6 that the libraries must load beside")
add_library(hcompress_runtime INTERFACE)
if(HCOMPRESS_OLDEST_RUNTIME)
  # As a flag, which keeps its directory out of the search path.
  target_link_libraries(hcompress_runtime INTERFACE
    "-Xlinker \"${HCOMPRESS_OLDEST_RUNTIME}\"" -static-libstdc++ -Wl,--exclude-libs,libstdc++.a)
endif()

# Every layer adds its sources to this archive. Tests link it to reach what the library hides.
add_library(hcompress_layers STATIC)
target_include_directories(hcompress_layers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(hcompress_layers PRIVATE Threads::Threads)
function(hcompress_add_sources)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  target_sources(hcompress_layers PRIVATE ${sources})
endfunction()

# The plugin then holds all that it needs.
if(HCOMPRESS_FILTER_ONLY)
  add_library(hcompress ALIAS hcompress_layers)
  foreach(layer config codecs engine filter)
    add_subdirectory(${layer})
  endforeach()
  return()
endif()

# Only C functions are exported, so that the host's copy of a library or template never replaces ours, nor ours its.
# An undefined symbol would be a direct call to HDF5 or MPI. And worker threads outlive HDF5's dlclose of the plugins.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(hcompress SHARED $<TARGET_OBJECTS:hcompress_layers>)
target_link_libraries(hcompress PRIVATE $<BUILD_INTERFACE:hcompress_layers> $<BUILD_INTERFACE:hcompress_runtime>)
target_link_options(hcompress PRIVATE LINKER:--version-script=${exports},--no-undefined,-z,nodelete)
set_target_properties(hcompress PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})
# A wheel cannot hold the link from the plain name.
if(NOT SKBUILD)
  set_target_properties(hcompress PROPERTIES SOVERSION 0)
endif()
install(TARGETS hcompress EXPORT hcompressTargets LIBRARY INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
include(cmake/package.cmake)

# What HDF5 loads: two entry points that lead into the library. HDF5 keeps pointers into plugins that it has closed.
function(hcompress_add_plugin name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE hcompress hcompress_hdf5_headers)
  target_link_options(${name} PRIVATE LINKER:--no-undefined,-z,nodelete)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${HCOMPRESS_PLUGIN_DIR}
    INSTALL_RPATH $ORIGIN/../..)
  install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${HCOMPRESS_PLUGIN_DIR})
endfunction()

foreach(layer config codecs tiers engine filter vol)
  add_subdirectory(${layer})
endforeach()

# The rest is not installed.
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)
if(NOT SKBUILD)
  add_subdirectory(examples)
endif()

if(HCOMPRESS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
