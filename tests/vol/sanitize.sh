#!/usr/bin/env bash
# ./run exec tests/vol/sanitize.sh address,undefined|thread
# Builds everything with the sanitizers, and runs the unit tests and the connector's C++ programs.
set -euo pipefail
root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
build=$root/build/sanitize-${1//,/-}
flags="-Og -g1 -DXXH_NO_INLINE_HINTS -fsanitize=$1 -fno-sanitize-recover=all"
CC=cc CXX=c++ cmake --log-level=WARNING -S "$root" -B "$build" -G Ninja -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" \
  -DHCOMPRESS_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags"
ninja -C "$build" --quiet -j "$(nproc)" hcompress_filter hcompress_connector unit_tests serial_cases mpi_cases random_operations

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cat >usual.yaml <<END
tiers:
  - {name: small, path: "small{rank}", capacity: 1MiB, bandwidth: 5GB/s}
  - {name: slow, path: slow, capacity: 2MiB, bandwidth: 300MB/s}
destination: {bandwidth: 100MB/s}
learning: {enabled: false}
END
echo "datasets: {min_size: 0}" | cat usual.yaml - >everything.yaml
printf 'replicas: 2\nreplication: async\n' | cat everything.yaml - >replicas.yaml

export PATH=$build/bin:$PATH HCOMPRESS_THREADS=3 HDF5_PLUGIN_PATH=$build/lib/hcompress/plugins
# UCX, which MPI loads, patches mmap under the sanitizers' feet, and PMIx wants addresses that they have taken.
export UCX_MEM_EVENTS=no PMIX_MCA_gds=hash
export TSAN_OPTIONS=ignore_noninstrumented_modules=1:die_after_fork=0
unit_tests

export HDF5_VOL_CONNECTOR=hcompress
HCOMPRESS_CONFIG=usual.yaml serial_cases
for drain in close background manual; do
  HCOMPRESS_DRAIN=$drain HCOMPRESS_CONFIG=everything.yaml random_operations random.h5 0 2 150
done
HCOMPRESS_DRAIN=background HCOMPRESS_CONFIG=replicas.yaml random_operations random.h5 2 2 150
# Open MPI leaks, and takes its own locks in either order.
export ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=$TSAN_OPTIONS:detect_deadlocks=0
HCOMPRESS_CONFIG=usual.yaml timeout 600 mpirun -n 2 mpi_cases
HCOMPRESS_DRAIN=background HCOMPRESS_CONFIG=everything.yaml timeout 600 mpirun -n 3 random_operations random.h5 0 1 150 mpi
echo "Clean under -fsanitize=$1."
