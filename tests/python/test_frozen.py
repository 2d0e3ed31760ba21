"""What earlier builds wrote, in tests/frozen, still reads. The fuzz targets replay it too."""

import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import hcompress
from hcompress._library import call

TESTS = Path(__file__).resolve().parents[1]
FROZEN = TESTS / "frozen"
EXPECTED = json.loads((FROZEN / "expected.json").read_text())


def samples(kind):
    return [name for name in EXPECTED if name.startswith(kind + "-v")]


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:32]


@pytest.mark.parametrize("name", samples("chunk"))
def test_a_frozen_chunk_gives_its_values(name):
    stored = (FROZEN / name).read_bytes()
    assert digest(hcompress.decompress(stored)) == EXPECTED[name]
    first = hcompress.describe(stored)["subtasks"][0]
    assert f"{first['transform']}+{first['codec']}" == Path(name).name.split(".")[0]


def test_every_transform_and_codec_of_the_present_version_is_frozen():
    version = hcompress.compress(b"")[1]
    pairs = [Path(name).name.split(".")[0].split("+") for name in EXPECTED if name.startswith(f"chunk-v{version}/")]
    assert {transform for transform, _ in pairs} == set(hcompress.transforms())
    assert {codec for _, codec in pairs} == set(hcompress.codecs())


def damaged_copies(stored):
    yield from (stored[:size] for size in range(len(stored)))
    copy = bytearray(stored)
    for bit in range(8 * len(stored)):
        copy[bit // 8] ^= 1 << bit % 8
        yield copy
        copy[bit // 8] ^= 1 << bit % 8


@pytest.mark.parametrize("name", samples("chunk"))
def test_every_truncation_and_flipped_bit_is_an_error(name):
    """Straight to the decoder, since decompress() has describe() check the chunk first."""
    stored = (FROZEN / name).read_bytes()
    out = hcompress.decompress(stored)
    refused = 0
    for damaged in damaged_copies(stored):
        try:
            call("hcompress_decompress", bytes(damaged), len(damaged), out, out.nbytes)
        except hcompress.DamagedError:
            refused += 1
    assert refused == 9 * len(stored)


@pytest.mark.parametrize("name", samples("cd_values"))
def test_frozen_parameters_give_their_options(name):
    assert hcompress.options_of(np.fromfile(FROZEN / name, "<u4").tolist()) == EXPECTED[name]


@pytest.mark.parametrize("name", samples("file"))
def test_a_frozen_file_reads_and_its_values_are_still_on_the_grid(tmp_path, name):
    (tmp_path / "copy.h5").write_bytes((FROZEN / name).read_bytes())
    with h5py.File(tmp_path / "copy.h5", "r+", rdcc_nbytes=0) as file:
        values = file["x"][...]
        assert digest(values) == EXPECTED[name]
        file["x"][...] = values
        assert digest(file["x"][...]) == EXPECTED[name]


@pytest.mark.parametrize("name", samples("buffer"))
def test_a_frozen_named_buffer_gives_its_array(tmp_path, monkeypatch, name):
    for file in (FROZEN / name).glob("*/*"):
        copy = tmp_path / file.parent.name / re.sub(r"-kept-\d+-", f"-kept-{os.geteuid()}-", file.name)
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(file.read_bytes())
    (tmp_path / "config.yaml").write_text("tiers: [{path: ram, capacity: 1MiB}, {path: disk, capacity: 1MiB}]")
    monkeypatch.setenv("HCOMPRESS_CONFIG", str(tmp_path / "config.yaml"))
    array = hcompress.get("frozen")
    assert (array.dtype, array.shape, digest(array)) == ("f8", (25, 30), EXPECTED[name])


@pytest.mark.parametrize("name", samples("grid"))
def test_a_bound_still_rounds_to_its_frozen_grid(name):
    exact, facts = np.fromfile(FROZEN / name, Path(name).name[:2]), EXPECTED[name]
    assert digest(hcompress.decompress(hcompress.compress(exact, **facts["options"]))) == facts["rounded"]
    assert digest(exact) != facts["rounded"]


@pytest.mark.parametrize("target", sorted(path.stem[5:] for path in (TESTS / "fuzz").glob("fuzz_*.cpp")))
def test_a_fuzz_target_survives_its_seeds(target):
    seeds = [*FROZEN.glob(f"{target}-v*/*"), *(TESTS / "fuzz" / "found" / target).glob("*")]
    assert seeds
    assert subprocess.check_output([f"fuzz_{target}", *seeds], text=True) == f"replayed {len(seeds)} files\n"
