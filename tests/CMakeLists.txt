find_package(Catch2 3 REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE hcompress Catch2::Catch2WithMain)
# Tests spend their time in the library; optimising them only slows the build.
target_compile_options(unit_tests PRIVATE -O0)
set_property(SOURCE unit/frozen_model_test.cpp PROPERTY COMPILE_DEFINITIONS
  HCOMPRESS_FROZEN="${CMAKE_CURRENT_SOURCE_DIR}/frozen")
add_test(NAME unit COMMAND unit_tests)

find_package(nlohmann_json 3 REQUIRED)
add_executable(engine_bench bench/engine_bench.cpp)
target_link_libraries(engine_bench PRIVATE hcompress nlohmann_json::nlohmann_json)
target_compile_options(engine_bench PRIVATE -O1)

if(TARGET hcompress_parallel_program)
  add_executable(write_patterns bench/write_patterns.cpp)
  target_link_libraries(write_patterns PRIVATE hcompress_parallel_program hcompress)
endif()

add_library(throttle MODULE bench/throttle.c)
target_link_libraries(throttle PRIVATE ${CMAKE_DL_LIBS})

add_subdirectory(connector)
add_subdirectory(fuzz)
add_subdirectory(faults)
