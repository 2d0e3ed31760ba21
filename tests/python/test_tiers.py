"""Named buffers, weights at run time, and the analyzer."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hcompress


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    path = tmp_path / "config.yaml"
    path.write_text(
        "tiers: [{name: ram, path: ram, capacity: 1MiB}, {name: disk, path: disk, capacity: 30MiB}]\n"
        "destination: {bandwidth: 5MB/s}\n"
        "weights: {compress: 10, decompress: 10, ratio: 1}\n"
        "datasets: {rules: [{match: 'raw/*', codec: none}]}\n"
    )
    monkeypatch.setenv("HCOMPRESS_CONFIG", str(path))
    return path


def held(config, tier="*"):
    return sum(path.stat().st_size for path in config.parent.glob(f"{tier}/hcompress-*"))


def walk(count, seed=0):
    return np.random.default_rng(seed).integers(-500, 500, count).cumsum()


def python(code):
    return subprocess.Popen(
        [sys.executable, "-c", f"import hcompress, numpy as np\n{code}"], stderr=subprocess.PIPE, text=True
    )


def finish(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    return errors


@pytest.mark.parametrize(
    "array",
    [
        walk(6000).reshape(20, 300).T.astype(">f4"),
        np.array([np.nan, -0.0]),
        np.array(3, "i2"),
        np.zeros((0, 4)),
        np.array([(1, 2.5, b"ab")] * 500, "i1,f8,S3"),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)
def test_put_get_remove(config, array):
    hcompress.put("../a name/é", array)
    back = hcompress.get("../a name/é")
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    hcompress.remove("../a name/é")
    assert not list(config.parent.glob("*/*"))
    for action in (hcompress.get, hcompress.remove):
        with pytest.raises(KeyError, match="no buffer named"):
            action("../a name/é")


def test_a_large_buffer_spreads_over_the_tiers_and_outlives_its_process(config):
    finish(python("hcompress.put('x', np.random.default_rng(0).integers(-500, 500, 5_000_000).cumsum())"))
    assert 0.9 * 2**20 < held(config, "ram") <= 2**20
    assert 0 < held(config, "disk") < 20e6
    assert np.array_equal(hcompress.get("x"), walk(5_000_000))


def test_a_put_replaces_the_buffer_or_leaves_it(config):
    hcompress.put("x", walk(100_000))
    hcompress.put("x", walk(10))
    before = held(config)
    assert before < 1000
    with pytest.raises(OSError, match="raise a capacity"):
        hcompress.put("x", walk(5_000_000), codec="none")
    with pytest.raises(ValueError, match="unknown codec"):
        hcompress.put("x", walk(5), codec="zip")
    assert held(config) == before
    assert np.array_equal(hcompress.get("x"), walk(10))


def test_readers_see_whole_buffers_while_others_replace_them():
    hcompress.put("x", np.zeros(1000, int))
    writers = [python("for i in range(60): hcompress.put('x', np.full(40_000, i), codec='none')") for _ in range(2)]
    while any(writer.poll() is None for writer in writers):
        assert np.ptp(hcompress.get("x")) == 0
    for writer in writers:
        finish(writer)
    assert hcompress.get("x")[0] == 59


@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
def test_damage_is_an_error(config, damage):
    hcompress.put("raw/x", walk(300_000))
    (path,) = config.parent.glob("ram/*")
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.unlink()
    if damage != "delete":
        path.write_bytes(data if damage == "flip" else data[:4096])
    with pytest.raises(hcompress.DamagedError):
        hcompress.get("raw/x")
    hcompress.remove("raw/x")
    assert held(config) == 0


def test_bare_bytes_compress_as_well_as_their_array(config):
    array = walk(50_000).astype("i4")
    sizes = []
    for data in (array, array.tobytes()):
        hcompress.put("x", data, transform="lorenzo", codec="ans")
        assert hcompress.get("x").tobytes() == array.tobytes()
        sizes.append(held(config))
    assert sizes[1] < 1.02 * sizes[0] < array.nbytes / 2


def test_weights_come_from_the_call_and_from_set_weights(config):
    def ratio(**options):
        hcompress.put("x", walk(20_000), **options)
        return 160_000 / held(config)

    assert ratio() > 2
    assert ratio(weights="asynchronous") < 1
    hcompress.set_weights({"compress": 1})
    try:
        assert ratio() < 1
        with pytest.raises(ValueError, match="the nearest is 'archival'"):
            hcompress.set_weights("archive")
    finally:
        hcompress.set_weights(None)
    assert ratio() > 2


def test_many_processes_save_the_model_and_a_damaged_one_costs_a_warning(config, monkeypatch):
    model = config.parent / "model.json"
    model.write_text('{"version": 1, "candi')
    config.write_text(config.read_text() + "learning: {model: model.json}\n")
    monkeypatch.setenv("HCOMPRESS_LOG", "warning")
    job = "hcompress.put('{}', np.random.default_rng(0).normal(size=10_000).cumsum())"
    warnings = "".join([finish(process) for process in [python(job.format(i)) for i in range(4)]])
    assert "using the built-in model instead" in warnings
    assert sorted(path.name for path in config.parent.glob("model*")) == ["model.json", "model.json.damaged"]

    learned = json.loads(model.read_text())
    assert finish(python(job.format("again"))) == ""
    assert json.loads(model.read_text()) != learned


def test_analyze():
    values = np.random.default_rng(0).gamma(3, size=10_000).astype("f4")
    expected = {"format": "binary", "distribution": "gamma", "type": "f4", "shape": [10_000]}
    assert hcompress.analyze(values) == hcompress.analyze(values.tobytes()) == expected
    assert hcompress.analyze(b"1,2\n3,4\n")["format"] == "csv"
    assert hcompress.analyze(gzip.compress(b"abc"))["format"] == "compressed"
    assert hcompress.analyze(b"")["shape"] == [0]


def test_named_buffers_from_c(tmp_path):
    source = tmp_path / "main.c"
    source.write_text("""
        #include "hcompress.h"
        #include <string.h>
        int main(void) {
          const char text[] = "twelve bytes";
          void* data;
          size_t size;
          if (hcompress_set_weights("read_after_write") || hcompress_put(0, "a", text, 12, 0, 0)) return 1;
          if (hcompress_get(0, "a", &data, &size, 0) || size != 12 || memcmp(data, text, 12)) return 2;
          hcompress_free(data);
          if (hcompress_put(0, 0, text, 12, 0, 0) != HCOMPRESS_BAD_ARGUMENT || hcompress_remove(0, "a")) return 3;
          return hcompress_get(0, "a", &data, &size, 0) == HCOMPRESS_NOT_FOUND ? 0 : 4;
        }""")
    headers = Path(__file__).resolve().parents[2] / "engine/api"
    library = Path(hcompress.PLUGIN_PATH).parents[1]
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-lhcompress"]
    subprocess.run(
        ["cc", "-std=c99", "-Werror", f"-iquote{headers}", source, "-o", tmp_path / "main", *link], check=True
    )
    assert subprocess.run([tmp_path / "main"], check=False).returncode == 0
