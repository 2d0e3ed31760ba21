find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

target_sources(hcompress PRIVATE checksum.cpp directory.cpp monitor.cpp posix_storage.cpp probe.cpp segment.cpp tier.cpp)
target_include_directories(hcompress SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
