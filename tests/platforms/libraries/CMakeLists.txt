# The codecs' libraries, from Debian's source packages in SOURCES, for any compiler. No registry has them all for
# WebAssembly or MinGW, and one recipe gives every platform the same versions. Only what the adapters call is compiled.
cmake_minimum_required(VERSION 3.22)
project(codec_libraries LANGUAGES C CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-w)
if(CMAKE_C_BYTE_ORDER STREQUAL BIG_ENDIAN)
  add_compile_definitions(WORDS_BIGENDIAN SNAPPY_IS_BIG_ENDIAN=1)
endif()

# FILES and HEADERS are patterns within `folder`.
function(library name folder)
  cmake_parse_arguments(PARSE_ARGV 2 "" "" "" "FILES;HEADERS;INCLUDE;DEFINE")
  foreach(paths _FILES _HEADERS _INCLUDE)
    list(TRANSFORM ${paths} PREPEND ${SOURCES}/${folder}/)
  endforeach()
  file(GLOB files ${_FILES})
  add_library(${name} STATIC ${files})
  target_include_directories(${name} PRIVATE ${_INCLUDE})
  target_compile_definitions(${name} PRIVATE ${_DEFINE})
  install(TARGETS ${name} ARCHIVE DESTINATION lib)
  install(FILES ${_HEADERS} DESTINATION include)
endfunction()

library(lz4 lz4/lib FILES lz4.c lz4hc.c HEADERS lz4.h lz4hc.h)
library(zstd libzstd/lib FILES common/*.c compress/*.c decompress/*.c HEADERS zstd.h zstd_errors.h
  DEFINE ZSTD_DISABLE_ASM)
library(z zlib FILES adler32.c compress.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c uncompr.c zutil.c
  HEADERS zlib.h zconf.h)
library(bz2 bzip2 FILES blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c HEADERS bzlib.h)
library(blosc c-blosc/blosc FILES blosc.c blosclz.c fastcopy.c shuffle.c *-generic.c HEADERS blosc.h blosc-export.h
  INCLUDE .)
if(WIN32)
  # Its stand-ins for POSIX threads have the names of MinGW's real ones.
  foreach(name create cond_init cond_destroy cond_signal cond_broadcast cond_wait)
    target_compile_definitions(blosc PRIVATE pthread_${name}=blosc_pthread_${name})
  endforeach()
endif()

foreach(part common dec enc)
  library(brotli${part} brotli/c FILES ${part}/*.c INCLUDE include)
endforeach()
install(DIRECTORY ${SOURCES}/brotli/c/include/brotli DESTINATION include)

library(lzma xz-utils/src/liblzma
  FILES common/common.c common/filter_buffer_*.c common/filter_common.c common/filter_??coder.c check/crc32_fast.c
    lz/*.c lzma/lzma*.c lzma/fastpos_table.c rangecoder/price_table.c
  HEADERS api/lzma.h
  INCLUDE api common check lz lzma rangecoder delta simple ../common
  DEFINE HAVE_STDBOOL_H HAVE_STDINT_H HAVE_INTTYPES_H HAVE_CHECK_CRC32 HAVE_ENCODER_LZMA2 HAVE_DECODER_LZMA2
    HAVE_MF_HC3 HAVE_MF_HC4 HAVE_MF_BT4)
install(DIRECTORY ${SOURCES}/xz-utils/src/liblzma/api/lzma DESTINATION include)

library(snappy snappy FILES snappy.cc snappy-c.cc snappy-sinksource.cc snappy-stubs-internal.cc HEADERS snappy-c.h)
set(HAVE_SYS_UIO_H_01 0)
configure_file(${SOURCES}/snappy/snappy-stubs-public.h.in snappy-stubs-public.h)
target_include_directories(snappy PRIVATE ${PROJECT_BINARY_DIR})
