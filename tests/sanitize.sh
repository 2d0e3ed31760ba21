#!/usr/bin/env bash
# ./run exec tests/sanitize.sh address,undefined|thread
# Builds everything again with the sanitizers, and runs the C++ tests.
set -euo pipefail
root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/..")
build=$root/build/sanitize-${1/,/-}
flags="-fsanitize=$1 -fno-sanitize-recover=all"

cmake --log-level=WARNING -S "$root" -B "$build" -G Ninja -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" -DHCOMPRESS_TESTS=ON \
  -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS="-O1 -g1 $flags" -DCMAKE_C_FLAGS="$flags"
ninja -C "$build" --quiet -j "$(nproc)" hcompress_{filter,connector} {serial,mpi}_cases random_operations

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cat >tiers.yaml <<END
tiers: [{name: small, path: "small{rank}", capacity: 1MiB, bandwidth: 5GB/s}]
destination: {bandwidth: 100MB/s}
learning: {enabled: false}
END
# UCX, which MPI loads, patches mmap under the sanitizers' feet.
export UCX_MEM_EVENTS=no HCOMPRESS_THREADS=3
(
  export HDF5_PLUGIN_PATH=$build/lib/hcompress/plugins HDF5_VOL_CONNECTOR=hcompress HCOMPRESS_CONFIG=tiers.yaml
  "$build/bin/serial_cases"
  echo "datasets: {min_size: 0}" | cat tiers.yaml - >everything.yaml
  HCOMPRESS_CONFIG=everything.yaml "$build/bin/random_operations" random.h5 0 3 150
  # Open MPI leaks, and takes its own locks in either order.
  export ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=detect_deadlocks=0:ignore_noninstrumented_modules=1
  timeout 300 mpirun -n 2 "$build/bin/mpi_cases"
  HCOMPRESS_CONFIG=everything.yaml timeout 300 mpirun -n 3 "$build/bin/random_operations" random.h5 0 1 150 mpi
  echo "The connector's programs are clean."
)
ninja -C "$build" --quiet -j "$(nproc)" unit_tests
"$build/bin/unit_tests"
