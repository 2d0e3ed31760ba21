"""Nothing gets past the benchmarks' throttle. A busy machine is only slower, so these are all lower bounds on time."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hierarchy import RATES, Hierarchy, Throttle

RATE = 20e6
SIZE = 1 << 20
CATCH_UP = 0.0005

PRELUDE = f"""
import ctypes, os, sys, time
SIZE, directory = {SIZE}, sys.argv[1]
def timed(name, call):
    start = time.monotonic()
    call()
    os.write(1, f"{{name}} {{time.monotonic() - start}}\\n".encode())
"""


@pytest.fixture
def slowed(tmp_path):
    (tmp_path / "slow").mkdir()
    return tmp_path / "slow"


@pytest.fixture
def throttle(slowed):
    return Throttle(slowed.with_name("budgets"), {slowed: RATE})


def times_of(script, throttle, directory, launcher=(), **variables):
    command = [*launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(script), directory]
    environment = os.environ | throttle.variables | variables
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout
    return {name: float(seconds) for name, seconds in map(str.split, output.splitlines())}


def test_every_kind_of_call_pays(throttle, slowed):
    script = """
        libc, long = ctypes.CDLL(None), ctypes.c_long
        data = ctypes.create_string_buffer(SIZE)
        parts = (long * 4)(ctypes.addressof(data), SIZE // 2, ctypes.addressof(data), SIZE // 2)
        file = os.open(directory + "/file", os.O_RDWR | os.O_CREAT)
        outside = os.open(directory + "-not/file", os.O_RDWR | os.O_CREAT)
        os.unlink(directory + "/file")
        os.write(outside, data)
        size, zero = long(SIZE), long(0)
        calls = {"__read_chk": (data, size, size), "__pread_chk": (data, size, zero, size)}
        for verb in "write", "read":
            calls |= {verb: (data, size), f"p{verb}": (data, size, zero), f"p{verb}64": (data, size, zero)}
            calls |= {f"{verb}v": (parts, 2), f"p{verb}v": (parts, 2, zero), f"p{verb}v64v2": (parts, 2, zero, 0)}
        for name in sorted(calls, key=lambda name: "read" in name):
            os.lseek(file, 0, os.SEEK_SET)
            timed(name, lambda: getattr(libc, name)(os.dup(file), *calls[name]))
        timed("sendfile", lambda: os.sendfile(file, outside, 0, SIZE))
        timed("small", lambda: [os.pwrite(file, bytes(512), at) for at in range(0, SIZE, 512)])
        """
    Path(f"{slowed}-not").mkdir()
    times = times_of(script, throttle, slowed)
    assert len(times) == 16
    assert {name for name, seconds in times.items() if seconds < SIZE / RATE - CATCH_UP} == set()
    assert throttle.traffic(slowed) == (8 * SIZE, 8 * SIZE)


def test_processes_threads_reads_and_writes_share_one_budget(throttle, slowed):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        def copy(number):
            file = os.open(f"{directory}/{os.getpid()}-{number}", os.O_RDWR | os.O_CREAT)
            os.pwrite(file, bytes(SIZE), 0)
            os.pread(file, SIZE, 0)
        def together():
            child = os.fork()
            list(ThreadPoolExecutor(2).map(copy, range(2)))
            os.waitpid(child, 0) if child else os._exit(0)
        timed("together", together)
        """
    assert times_of(script, throttle, slowed)["together"] >= 8 * SIZE / RATE - CATCH_UP


@pytest.mark.parametrize("io", ["ompio", "^ompio"], ids=["OMPIO", "ROMIO"])
def test_mpi_io_pays(throttle, slowed, io):
    script = """
        from mpi4py import MPI
        world, data = MPI.COMM_WORLD, bytearray(SIZE)
        file = MPI.File.Open(world, directory + "/file", MPI.MODE_RDWR | MPI.MODE_CREATE)
        def on_all_ranks(name):
            world.Barrier()
            request = getattr(file, name)(0, data)
            if request is not None:
                request.Wait()
            world.Barrier()
        for view, block in ("blocks", SIZE), ("stripes", SIZE // 4):
            mine = MPI.BYTE.Create_vector(SIZE // block, block, 2 * block).Commit()
            file.Set_view(world.rank * block, MPI.BYTE, mine)
            for name in "Write_at", "Write_at_all", "Iwrite_at", "Read_at", "Read_at_all", "Iread_at":
                timed(f"{view}:{name}", lambda: on_all_ranks(name)) if world.rank == 0 else on_all_ranks(name)
        file.Close()
        """
    times = times_of(script, throttle, slowed, ["mpirun", "-n", "2"], OMPI_MCA_io=io)
    assert len(times) == 12
    assert {name for name, seconds in times.items() if seconds < 2 * SIZE / RATE - CATCH_UP} == set()


def test_the_product_moves_data_by_no_call_that_the_throttle_misses():
    library = Path(os.environ["HCOMPRESS_LIBRARY"])
    binaries = [library, *library.parent.glob("hcompress/plugins/*.so")]
    imported = subprocess.run(["nm", "-Du", *binaries], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert " pwrite" in imported
    assert re.findall(r" (mmap|lio_listio|splice|io_uring|io_submit)", imported) == []


@pytest.mark.skipif(not shutil.which("vpic_io"), reason="the examples need a parallel HDF5")
def test_the_connector_pays_in_every_directory_of_the_reference_hierarchy():
    particles = 200_000
    with Hierarchy(2 * 2 * particles * 32, ranks=2) as hierarchy:
        path = hierarchy.destination / "particles.h5"
        command = ["mpirun", "-n", "2", "vpic_io", path, "--particles", str(particles)]
        environment = hierarchy.connector(codec="none")
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        stored = sum(report["stored_bytes"] for report in hierarchy.reports())
        assert hierarchy.traffic("destination")[1] >= stored >= 2 * 2 * particles * 32
        assert sum(hierarchy.traffic("destination")) < 1.05 * stored, "needless traffic would handicap tiering alone"
        assert float(output.split()[-2]) >= stored / RATES["destination"] - CATCH_UP
        for name in ("nvme", "bb"):
            uses = [use for report in hierarchy.reports() for use in report["tiers"] if use["name"] == name]
            assert hierarchy.traffic(name)[1] >= sum(use["stored_bytes"] for use in uses) > 0
