#!/usr/bin/env bash
# ./run exec tests/fuzz/fuzz.sh chunk|cd_values|model|journal|cache|redo|holes [SECONDS [LIBFUZZER_OPTION...]]
# Fuzzes one reader under AddressSanitizer and UBSan, starting from its frozen samples. What it learns and finds stays
# in build/fuzz/TARGET. Copy an input that found a fault to tests/fuzz/found/TARGET, and the tests replay it.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
target=${1:?name a target}
work=build/fuzz/$target

# These are built with the sanitizers. The rest comes from the ordinary library.
codecs=(codecs/{adapters,chunk,entropy,fitted,simd,streams,transforms,values,wavelet}/*.cpp codecs/base/{exact_math,scratch}.cpp)
case $target in
  chunk) sources=("${codecs[@]}") ;;
  cd_values) sources=("${codecs[@]}" filter/cd_values.cpp engine/analysis/*.cpp
    engine/options/*.cpp engine/select/{slab_plan,shortlist}.cpp engine/encode/compress.cpp) ;;
  redo) sources=(engine/transaction/redo_log.cpp) ;;
  holes) sources=(vol/file_format/hole_list.cpp tiers/store/free_extents.cpp) ;;
  model) sources=(engine/model/model.cpp) ;;
  journal) sources=(tiers/journal/journal.cpp tiers/store/owner.cpp) ;;
  cache) sources=(tiers/read_cache/*.cpp tiers/store/evictable_file.cpp) ;;
  *) echo "no fuzz target '$target'" >&2 && exit 2 ;;
esac
sources+=("tests/fuzz/fuzz_$target.cpp")

# The kernels get the instruction sets of codecs/CMakeLists.txt: some take no vector wider than 32 bytes.
compile=(clang++-22 "--gcc-install-dir=$(dirname "$(c++ -print-libgcc-file-name)")" "--sysroot=$(c++ -print-sysroot)"
  -std=c++20 -O1 -gline-tables-only -gdwarf-4 -ffp-contract=off -I. "-isystem$CONDA_PREFIX/include"
  -DHWY_COMPILE_ALL_ATTAINABLE '-DHWY_DISABLED_TARGETS=((HWY_AVX2-1)|HWY_SSSE3|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)'
  -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
mkdir -p "$work/corpus" "$work/objects"
objects=()
for source in "${sources[@]}"; do
  objects+=("$work/objects/${source//\//-}.o")
  ${CMAKE_CXX_COMPILER_LAUNCHER:-} "${compile[@]}" -c "$source" -o "${objects[-1]}"
done
"${compile[@]}" "${objects[@]}" -o "$work/fuzzer" "--ld-path=$(type -P "$(c++ -print-prog-name=ld)")" \
  build/libhcompress_layers.a "-L$CONDA_PREFIX/lib" "-Wl,-rpath,$CONDA_PREFIX/lib" -lyaml-cpp \
  -lz -lbz2 -llzma -lsnappy -llz4 -lzstd -lbrotlienc -lbrotlidec -lblosc -lisal -ldeflate -lhiredis -lxxhash -lhwy -lhwy_contrib

export HCOMPRESS_THREADS=1 ASAN_OPTIONS=allow_addr2line=1:detect_odr_violation=0:quarantine_size_mb=32
ln -sf "$CONDA_PREFIX"/bin/*-addr2line "$work/addr2line"
export ASAN_SYMBOLIZER_PATH=$work/addr2line
exec "$work/fuzzer" "-max_total_time=${2:-600}" -malloc_limit_mb=128 -timeout=20 -print_final_stats=1 \
  "-artifact_prefix=$work/" "${@:3}" "$work/corpus" tests/{frozen,fuzz/found}/"$target"*/
