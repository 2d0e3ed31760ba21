cmake_minimum_required(VERSION 3.22)
project(hcompress VERSION 0.1.0 LANGUAGES C CXX)

option(HCOMPRESS_TESTS "Build the tests" OFF)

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
include(cmake/dependencies.cmake)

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

# Every layer that knows nothing of HDF5 adds its sources to this one library.
add_library(hcompress SHARED)
target_include_directories(hcompress PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(hcompress PRIVATE Threads::Threads)
# Worker threads outlive HDF5's dlclose of the plugins.
target_link_options(hcompress PRIVATE LINKER:-z,nodelete)

# Only our own names are exported, so that the host's copy of a library or template never replaces ours, nor ours its.
set(exports ${PROJECT_BINARY_DIR}/libhcompress.map)
file(CONFIGURE OUTPUT ${exports} CONTENT [[
{
  global:
    hcompress_*;
    _ZN9hcompress*; _ZN[KRO]9hcompress*; _ZNK[RO]9hcompress*;  /* functions and variables */
    _ZT[ISV]N9hcompress*;                                      /* typeinfo and vtables */
    _ZZN9hcompress*; _ZGVZN9hcompress*;                        /* statics of inline functions */
  local: *;
};
]])
target_link_options(hcompress PRIVATE LINKER:--version-script=${exports})
set_property(TARGET hcompress APPEND PROPERTY LINK_DEPENDS ${exports})
set_target_properties(hcompress PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS hcompress EXPORT hcompressTargets LIBRARY INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
include(cmake/package.cmake)

foreach(layer config codecs tiers engine filter vol)
  add_subdirectory(${layer})
endforeach()

foreach(library hcompress hcompress_filter hcompress_connector)
  if(TARGET ${library})
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:hcompress_runtime>)
  endif()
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
