find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

target_sources(hcompress PRIVATE 
  catalog.cpp checksum.cpp directory.cpp journal.cpp monitor.cpp owner.cpp posix_storage.cpp probe.cpp segment.cpp
  tier.cpp)
target_include_directories(hcompress SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
