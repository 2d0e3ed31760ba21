# The codecs for the builds that run anywhere: the decoder, and the filter alone. They take only the headers of Highway
# and xxHash, and so use the one instruction set that the compiler is told to.
include_guard(GLOBAL)

set(hcompress_chosen_codecs lz4 zstd lzma bzip2)  # all that the filter takes unless it is told to
set(HCOMPRESS_CODECS "${hcompress_chosen_codecs}" CACHE STRING
  "The codecs' libraries to use, of lz4, zstd, lzma, bzip2, zlib, brotli, snappy and blosc")

function(hcompress_use_header target header)
  string(MAKE_C_IDENTIFIER HCOMPRESS_${header} folder)
  find_path(${folder} ${header} REQUIRED)
  target_include_directories(${target} SYSTEM PRIVATE ${${folder}})
endfunction()

# The libraries' names come last.
function(hcompress_optional_codec target codec header)
  set(adapters ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/adapters)
  if(NOT codec IN_LIST HCOMPRESS_CODECS)
    string(TOUPPER ${codec} codec)
    set_property(SOURCE ${adapters}/codec.cpp TARGET_DIRECTORY ${target}
      APPEND PROPERTY COMPILE_DEFINITIONS HCOMPRESS_WITHOUT_${codec})
    return()
  endif()
  target_sources(${target} PRIVATE ${adapters}/${codec}.cpp)
  # Only the adapter gets the folder, so that another list of codecs recompiles nothing else.
  find_path(HCOMPRESS_${codec}_include ${header} REQUIRED)
  set_property(SOURCE ${adapters}/${codec}.cpp TARGET_DIRECTORY ${target}
    PROPERTY INCLUDE_DIRECTORIES ${HCOMPRESS_${codec}_include})
  foreach(library IN LISTS ARGN)
    find_library(HCOMPRESS_lib${library} NAMES ${library} lib${library} REQUIRED)
    target_link_libraries(${target} PRIVATE ${HCOMPRESS_lib${library}})
  endforeach()
endfunction()

# Patterns after `target` name more sources to leave out.
function(hcompress_add_portable_codecs target)
  set(unknown ${HCOMPRESS_CODECS})
  list(REMOVE_ITEM unknown lz4 zstd lzma bzip2 zlib brotli snappy blosc)
  if(unknown)
    message(FATAL_ERROR "HCOMPRESS_CODECS has ${unknown}; it takes lz4, zstd, lzma, bzip2, zlib, brotli, snappy and blosc")
  endif()

  set(codecs ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${codecs} ${codecs}/*.cpp)
  foreach(pattern adapters/ deflate/ simd/targets ${ARGN})
    list(FILTER sources EXCLUDE REGEX ^${pattern})
  endforeach()
  list(TRANSFORM sources PREPEND ${codecs}/)
  target_sources(${target} PRIVATE ${sources} ${codecs}/adapters/codec.cpp)

  hcompress_use_header(${target} hwy/highway.h)
  hcompress_use_header(${target} xxhash.h)
  hcompress_optional_codec(${target} lz4 lz4.h lz4)
  hcompress_optional_codec(${target} zstd zstd.h zstd)
  hcompress_optional_codec(${target} lzma lzma.h lzma)
  hcompress_optional_codec(${target} bzip2 bzlib.h bz2)
  hcompress_optional_codec(${target} zlib zlib.h z)
  hcompress_optional_codec(${target} brotli brotli/decode.h brotlienc brotlidec brotlicommon)
  hcompress_optional_codec(${target} snappy snappy-c.h snappy)
  hcompress_optional_codec(${target} blosc blosc.h blosc)

  # The kernels take vectors for little-endian bytes, keep them in arrays, and have formats 32 bytes wide.
  if(CMAKE_CXX_BYTE_ORDER STREQUAL BIG_ENDIAN)
    target_compile_definitions(${target} PRIVATE HWY_COMPILE_ONLY_SCALAR)
  else()
    target_compile_definitions(${target} PRIVATE HWY_COMPILE_ONLY_STATIC
      "HWY_DISABLED_TARGETS=((HWY_AVX2-1)|HWY_ALL_SVE|HWY_RVV)")
  endif()
  target_compile_definitions(${target} PRIVATE HWY_HEADER_ONLY XXH_INLINE_ALL)
  target_compile_features(${target} PRIVATE cxx_std_20)
  # A fused multiply-add rounds differently, and would decode other values.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF)
  if(EMSCRIPTEN)
    # Without it, a damaged chunk would end the program.
    set(HCOMPRESS_WASM_EXCEPTIONS -fwasm-exceptions CACHE STRING "Or -fexceptions, if the rest of the program uses that")
    target_compile_options(${target} PRIVATE ${HCOMPRESS_WASM_EXCEPTIONS})
    target_link_options(${target} INTERFACE ${HCOMPRESS_WASM_EXCEPTIONS})
  endif()
endfunction()
