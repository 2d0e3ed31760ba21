#!/usr/bin/env bash
# ./run exec tests/connector/sanitize.sh address,undefined|thread
# Builds the connector and the worker pool with the sanitizers, and runs the connector's C++ programs.
set -euo pipefail
root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
library=$root/build/lib
compile=(mpicxx -std=c++20 -g1 "-fsanitize=$1" -fno-sanitize-recover=all -DOMPI_SKIP_MPICXX -DHCOMPRESS_MPI "-I$root")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir plugins
cp "$library"/hcompress/plugins/*filter* plugins
"${compile[@]}" -shared -fPIC -fvisibility=hidden "$root"/{vol/*,filter/host,filter/cd_values,engine/worker_pool}.cpp \
  "-L$library" -lhcompress "-Wl,-z,nodelete,-rpath,$library" -o plugins/libhcompress_connector.so
for program in serial_cases mpi_cases random_operations; do
  "${compile[@]}" "$root/tests/connector/$program.cpp" -lhdf5 -o $program
done

cat >usual.yaml <<END
tiers: [{name: small, path: "small{rank}", capacity: 1MiB, bandwidth: 5GB/s}]
destination: {bandwidth: 100MB/s}
learning: {enabled: false}
END
echo "datasets: {min_size: 0}" | cat usual.yaml - >everything.yaml
# UCX, which MPI loads, patches mmap under the sanitizers' feet, and PMIx wants addresses that they have taken.
export PMIX_MCA_gds=hash
export UCX_MEM_EVENTS=no HCOMPRESS_THREADS=3 HDF5_PLUGIN_PATH=$scratch/plugins HDF5_VOL_CONNECTOR=hcompress
export TSAN_OPTIONS=ignore_noninstrumented_modules=1
HCOMPRESS_CONFIG=usual.yaml ./serial_cases
HCOMPRESS_CONFIG=everything.yaml ./random_operations random.h5 0 3 150
# Open MPI leaks, and takes its own locks in either order.
export ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=$TSAN_OPTIONS:detect_deadlocks=0
HCOMPRESS_CONFIG=usual.yaml timeout 300 mpirun -n 2 ./mpi_cases
HCOMPRESS_CONFIG=everything.yaml timeout 300 mpirun -n 3 ./random_operations random.h5 0 1 150 mpi
echo "The connector is clean under -fsanitize=$1."
