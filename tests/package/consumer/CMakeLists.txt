# A C user's project. test_packages.py builds it against an installed hcompress.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(hcompress 0.1 REQUIRED)
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE hcompress::hcompress)
message(STATUS "plugins: ${hcompress_PLUGIN_DIR}")
