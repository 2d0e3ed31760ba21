"""hcompress advise, and the published results of its models."""

import os
import shlex

import h5py
import numpy as np
import pytest
from archive_samples import field, simple_file, zoo

import hcompress
from hcompress._archive.advise.models import Cluster, Codec, Split, StorageSystem

# Table 2 of Kuhn, Kunkel and Ludwig, in MB/s.
LZ4FAST, LZ4, ZSTD = Codec(1.825, 2945, 6460), Codec(1.923, 1796, 5178), Codec(2.326, 658, 2019)
# Sections 5.1 and 5.4 of Schendel et al.
JAGUAR = Cluster(compute_nodes=8, network=530, disk_write=15.6, disk_read=62.6)


def test_table_1_of_the_climate_paper_follows_from_its_table_2():
    limits = [LZ4FAST.on(cores).break_even(pipelined) for cores in (1, 24) for pipelined in (False, True)]
    assert [float(f"{limit:.3g}") for limit in limits] == [914, 1330, 21900, 32000]
    assert limits[3] == pytest.approx(31900, rel=0.002)  # the paper multiplies its rounded 1,330


def test_at_the_break_even_bandwidth_nothing_is_gained():
    limit = ZSTD.break_even()
    assert ZSTD.write_seconds(1, limit) + 1 / ZSTD.decompress == pytest.approx(Codec().write_seconds(1, limit))


def test_the_network_and_storage_figures_of_the_climate_paper():
    assert LZ4FAST.on(24).sustained(network=4000, storage=1e9) * 8 == pytest.approx(58_400)  # QDR InfiniBand, 2.2.2
    assert ZSTD.on(16).sustained(network=1e9, storage=10_800) == 16 * 658
    mistral = StorageSystem(disk_price=90_000 / (50e15 / 60), unit_capacity=50e15 / 60, unit_price=10_000)
    assert mistral.with_fewer_units(50e15, 1) == pytest.approx((60, 6e6))
    assert mistral.with_fewer_units(50e15, LZ4.ratio) == pytest.approx((32, 3.2e6))
    with_processors = StorageSystem(mistral.disk_price, mistral.unit_capacity, 11_500)
    assert with_processors.with_fewer_disks(50e15, LZ4.ratio) == pytest.approx((60, 3.5e6), rel=0.01)
    assert with_processors.with_fewer_disks(50e15, ZSTD.ratio) == pytest.approx((60, 3.0e6), rel=0.01)


@pytest.mark.parametrize(
    ("row", "write_gain", "read_gain", "tolerance"),
    [
        pytest.param((0.25, 0.527, 90, 414), 11.26, 13.40, 2.3, id="GTS"),
        pytest.param((0.25, 0.019, 149, 127), 30.87, 32.53, 2.3, id="FLASH"),
        pytest.param((0.375, 0.152, 186, 457), 45.43, 46.64, 2.3, id="S3D"),
        pytest.param((0.375, 0.361, 140, 560), 31.61, 31.84, 0.05, id="MSG"),
        pytest.param((0.25, 0.203, 43, 172), 24.55, 24.99, 0.05, id="OBS"),
        pytest.param((0.25, 0.231, 163, 652), 23.51, 23.93, 0.05, id="NUM"),
    ],
)
def test_table_4_of_the_isobar_paper(row, write_gain, read_gain, tolerance):
    split = Split(*row, precondition=500)
    write, read = JAGUAR.write_at_compute_nodes, JAGUAR.read_at_compute_nodes
    assert 100 * (write(split) / write(Split()) - 1) == pytest.approx(write_gain, abs=tolerance)
    assert 100 * (read(split) / read(Split()) - 1) == pytest.approx(read_gain, abs=min(tolerance, 0.3))
    assert JAGUAR.write_at_io_nodes(Split()) == pytest.approx(8 / (9 / 530 + 8 / 15.6)) == write(Split())
    assert write(Split()) < JAGUAR.write_at_io_nodes(split) < write(split)  # section 5.2


def predictions(result):
    return {prediction["name"]: prediction for prediction in result.json["predictions"]}


def mixed_file(path):
    """Large and small datasets of very different ratios."""
    with h5py.File(path, "w") as file:
        file["noisy"] = field(40, 100, 200)
        file.create_dataset("counts", data=field(700, 900, dtype="i4"), compression="gzip", compression_opts=1)
        for number in range(24):
            file[f"small/{number}"] = field(40 + number, 90, seed=number)


@pytest.mark.parametrize("bound", [[], ["--abs-error", "0.01"]])
def test_a_sample_predicts_the_size_that_the_pasted_line_gives(hc, bound):
    mixed_file("my data.h5")
    result = hc("advise", "my data.h5", "--sample", "1MiB", "--chunk-size", "64KiB", *bound, "--json")
    assert 0 < result.json["sampled_bytes"] < 1.3 * 2**20
    advice, found = result.json["advice"], predictions(result)
    hc(*shlex.split(advice["command"])[1:])
    assert found[advice["priority"]]["bytes"] == pytest.approx(os.path.getsize("repacked/my data.h5"), rel=0.1)
    assert found["present"]["bytes"] == os.path.getsize("my data.h5")
    with h5py.File("new.h5", "w") as file:
        dataset = eval(advice["python"], {"f": file, "a": np.ones(9), "hcompress": hcompress})
        assert hcompress.options_of(dataset).get("abs_error") == (0.01 if bound else None)


def test_times_and_prices_follow_the_site(hc):
    simple_file("a.h5", 200, 300)
    site = "--bandwidth 1GB/s --read-bandwidth 2MB/s --network 80Mbit/s --cores 4 --price 20 --archive-size 3PB"
    more = "--io-ratio 8 --unit-capacity 500TB --unit-price 1000"
    found = predictions(hc("advise", "a.h5", *site.split(), *more.split(), "--json"))
    plain, ours = found["uncompressed"], found["balanced"]
    opening = plain["write_seconds"] - 3e15 / 1e7
    assert opening > 0 and (plain["read_seconds"], plain["cost"]) == pytest.approx((opening + 3e15 / 2e6, 60_000))
    assert ours["write_seconds"] == pytest.approx(opening + ours["bytes"] / 1e7 + 3e15 / (4 * ours["compress_speed"]))
    assert ours["cost_saved"] == pytest.approx((3e15 - ours["bytes"]) / 1e12 * 20) and ours["cost_saved"] > 0
    assert ours["cluster"]["read_at_compute_nodes"] > plain["cluster"]["read_at_compute_nodes"]
    assert ours["storage_system"]["units"] < plain["storage_system"]["units"] == 6
    assert "uncompressed data is quicker" in hc("advise", "a.h5", "--bandwidth", "1TB/s").out


def test_any_file_gets_an_answer(hc, tmp_path):
    zoo(tmp_path / "zoo.h5", "latest", True)
    assert hc("advise", "zoo.h5", "--sample", "200k").out.splitlines()[-1].endswith("zoo.h5 repacked/")
    h5py.File("empty.h5", "w").close()
    assert "hardly worth it" in hc("advise", "empty.h5").out
    assert hc("advise", "empty.h5", "missing.h5", "--json", status=1).json["failed"] == ["missing.h5"]


def test_mistakes_are_refused_plainly(hc):
    simple_file("a.h5")
    assert "ends in .png" in hc("advise", "b.h5", "--plot", "a.h5", status=1).err and h5py.is_hdf5("a.h5")
    assert "--network" in hc("advise", "a.h5", "--io-ratio", "8", status=1).err
    assert "is not a bandwidth" in hc("advise", "a.h5", "--bandwidth", "fast", status=2).err
    assert "above zero" in hc("advise", "a.h5", "--cores", "0", status=2).err
