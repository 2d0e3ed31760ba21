if(HCOMPRESS_FILTER_ONLY)
  include(portable.cmake)
  # HDF5 would answer the filter's failure by storing the chunk raw.
  foreach(codec IN LISTS hcompress_chosen_codecs)
    if(NOT codec IN_LIST HCOMPRESS_CODECS)
      message(FATAL_ERROR "The filter chooses ${codec} for some data, so HCOMPRESS_CODECS must have it")
    endif()
  endforeach()
  hcompress_add_portable_codecs(hcompress_layers)
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(codec_libraries REQUIRED IMPORTED_TARGET
  liblz4 libzstd libbrotlienc libbrotlidec blosc libisal libdeflate libxxhash>=0.8 libhwy>=1.3 libhwy-contrib)

hcompress_add_sources()
target_link_libraries(hcompress_layers PRIVATE
  PkgConfig::codec_libraries ZLIB::ZLIB BZip2::BZip2 LibLZMA::LibLZMA Snappy::snappy)

# The kernels keep vectors in arrays, which SVE and RVV cannot do, and their formats are 32 bytes wide, so AVX-512 has
# little to add. The scalar target is always built, as the reference that the tests compare the others with.
target_compile_definitions(hcompress_layers PRIVATE HWY_COMPILE_ALL_ATTAINABLE
  "HWY_DISABLED_TARGETS=((HWY_AVX2-1)|HWY_SSSE3|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)")
target_compile_options(hcompress_layers PRIVATE -fno-math-errno)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(hcompress_layers PRIVATE base/checksum_avx2.c)
  set_source_files_properties(base/checksum_avx2.c TARGET_DIRECTORY hcompress_layers PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
