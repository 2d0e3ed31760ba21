find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

target_sources(hcompress PRIVATE
  catalog.cpp checksum.cpp directory.cpp journal.cpp monitor.cpp owner.cpp posix_storage.cpp probe.cpp segment.cpp
  sharing.cpp tier.cpp)
target_sources(hcompress PRIVATE hot_format.cpp hot_packs.cpp hot_shelf.cpp hot_tally.cpp hot_version.cpp)
target_include_directories(hcompress SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
