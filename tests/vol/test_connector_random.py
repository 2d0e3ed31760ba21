"""Seeded random operations give the same values with the connector as without, with tiers that overflow.

HCOMPRESS_LONG_TESTS=N runs N times as many seeds.
"""

import os

import pytest

TIMES = int(os.environ.get("HCOMPRESS_LONG_TESTS", "1"))
STEPS = 150


@pytest.fixture
def small_tiers(connector):
    def configure(**more):
        connector.configure(ram="64KiB", disk="96KiB", min_size=0, priority="fast", **more)
        return connector

    yield configure
    assert all(connector.bytes_taken(tier) > 0 for tier in ("ram", "disk", "destination"))


@pytest.mark.parametrize(("drain", "first_seed"), [("close", 0), ("background", 1000), ("manual", 2000)])
def test_serially(small_tiers, hdf5, drain, first_seed):
    command = [hdf5.program("random_operations"), "random.h5", first_seed, 4 * TIMES, STEPS]
    small_tiers(drain=drain).run(*command, seconds=120 * TIMES)


@pytest.mark.parametrize("chosen", ["gzip", "hcompress"])
@pytest.mark.parametrize("ranks", [0, 3])
def test_in_one_format(small_tiers, hdf5_1, chosen, ranks):
    program = hdf5_1.on_ranks(ranks, "random_operations") if ranks else [hdf5_1.program("random_operations")]
    command = [*program, "random.h5", 4000, 2 * TIMES, STEPS, *["mpi"] * bool(ranks)]
    small_tiers(drain="background").run(*command, env={"HCOMPRESS_FORMAT": chosen}, seconds=120 * TIMES)


@pytest.mark.parametrize("replication", ["sync", "async"])
def test_with_replicas(connector, hdf5_1, replication):
    connector.configure(ram="1MiB", min_size=0, drain="manual", replicas=2, replication=replication)
    connector.run(hdf5_1.program("random_operations"), "random.h5", 3000, 2 * TIMES, STEPS, seconds=120 * TIMES)


@pytest.mark.parametrize(
    ("ranks", "io", "drain"),
    [(2, "ompio", "manual"), (3, "^ompio", "background"), (4, "^ompio", "close"), (5, "ompio", "close")],
)
def test_on_ranks(small_tiers, hdf5, ranks, io, drain):
    command = [*hdf5.on_ranks(ranks, "random_operations"), "random.h5", 10000 * ranks, 3 * TIMES, STEPS, "mpi"]
    small_tiers(drain=drain).run(*command, env={"OMPI_MCA_io": io}, seconds=120 * TIMES)


@pytest.mark.parametrize("drain", ["close", "manual"])
def test_on_ranks_of_mpich(small_tiers, mpich, drain):
    command = [*mpich.on_ranks(2, "random_operations"), "random.h5", 70000, 2 * TIMES, STEPS, "mpi"]
    small_tiers(drain=drain).run(*command, seconds=120 * TIMES)
