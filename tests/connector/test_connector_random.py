"""Seeded random operations give the same values with the connector as without, with tiers that overflow.

HCOMPRESS_LONG_TESTS=N runs N times as many seeds.
"""

import os

import pytest

TIMES = int(os.environ.get("HCOMPRESS_LONG_TESTS", "1"))
STEPS = 150


@pytest.fixture
def small_tiers(connector):
    connector.configure(ram="256KiB", disk="512KiB", min_size=0, priority="fast")
    yield connector
    assert all(connector.bytes_taken(tier) > 0 for tier in ("ram", "disk", "destination"))


def test_serially(small_tiers, hdf5):
    small_tiers.run(hdf5.program("random_operations"), "random.h5", 0, 12 * TIMES, STEPS, seconds=120 * TIMES)


@pytest.mark.parametrize(("ranks", "io"), [(2, "ompio"), (3, "^ompio"), (4, "^ompio"), (5, "ompio")])
def test_on_ranks(small_tiers, hdf5, ranks, io):
    command = [*hdf5.on_ranks(ranks, "random_operations"), "random.h5", 10000 * ranks, 2 * TIMES, STEPS, "mpi"]
    small_tiers.run(*command, env={"OMPI_MCA_io": io}, seconds=120 * TIMES)
