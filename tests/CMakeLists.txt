find_package(Catch2 3 REQUIRED)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS *_test.cpp)
if(NOT TARGET hcompress_connector)
  list(FILTER unit_sources EXCLUDE REGEX /tests/vol/)
endif()
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE hcompress_layers Catch2::Catch2WithMain)
# Tests spend their time in the library; optimising them only slows the build.
target_compile_options(unit_tests PRIVATE -O0)
set_property(SOURCE engine/model/frozen_model_test.cpp tiers/frozen_test.cpp PROPERTY COMPILE_DEFINITIONS
  HCOMPRESS_FROZEN="${CMAKE_CURRENT_SOURCE_DIR}/frozen")
add_test(NAME unit COMMAND unit_tests)

find_package(nlohmann_json 3 REQUIRED)
add_executable(engine_bench bench/engine_bench.cpp)
target_link_libraries(engine_bench PRIVATE hcompress_layers nlohmann_json::nlohmann_json)
target_compile_options(engine_bench PRIVATE -O1)

if(TARGET hcompress_parallel_program)
  add_executable(write_patterns bench/write_patterns.cpp)
  target_link_libraries(write_patterns PRIVATE hcompress_parallel_program hcompress)
  target_include_directories(write_patterns PRIVATE ${PROJECT_SOURCE_DIR})
  add_executable(paper_job bench/paper_job.cpp)
  target_link_libraries(paper_job PRIVATE hcompress_layers hcompress_parallel_program nlohmann_json::nlohmann_json)
  target_compile_options(paper_job PRIVATE -O1)
endif()

foreach(preloaded throttle call_counter)
  add_library(${preloaded} MODULE bench/${preloaded}.c)
  target_link_libraries(${preloaded} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

add_subdirectory(vol)
add_subdirectory(fuzz)
add_subdirectory(faults)
add_subdirectory(platforms)
