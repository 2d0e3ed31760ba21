"""The hcompress command, the demo and ./run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import hcompress

CHECKOUT = Path(__file__).resolve().parents[3]
RAMP = np.arange(100_000, dtype="f8").reshape(100, 1000) ** 2


def command(*arguments, **environment):
    return subprocess.run(
        list(map(str, arguments)),
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=280,
        check=False,
    )


def report(*arguments, **environment):
    result = command("hcompress", *arguments, "--json", **environment)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def datasets(path, *arguments, **environment):
    return {dataset["path"]: dataset for dataset in report("inspect", path, *arguments, **environment)["datasets"]}


def test_inspect_shows_ratios_and_codecs(tmp_path):
    path = tmp_path / "a.h5"
    pinned = hcompress.Filter(codec="zstd", transform="shuffle")
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("g/[b]x", data=RAMP, chunks=(50, 1000), **pinned).id.get_storage_size()
        file.create_dataset("summed", data=RAMP, chunks=RAMP.shape, fletcher32=True, **pinned)
        file.create_dataset("sparse", (10**9,), "f8", chunks=(1000,), **pinned)[:1000] = RAMP[9]
    found = datasets(path)
    assert found["/g/[b]x"]["ratio"] == RAMP.nbytes / stored
    assert found["/g/[b]x"]["candidates"] == found["/summed"]["candidates"] == {"shuffle+zstd": RAMP.nbytes}
    assert found["/sparse"]["raw_bytes"] == 8000
    assert re.search(r"/g/\[b\]x .* shuffle\+zstd 100%", command("hcompress", "inspect", path).stdout)


def test_inspect_names_a_damaged_chunk(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", data=RAMP, chunks=(50, 1000), **hcompress.Filter())
        dataset.id.write_direct_chunk((50, 0), dataset.id.read_direct_chunk((50, 0))[1][:-1])
    result = command("hcompress", "inspect", path)
    assert result.returncode == 1
    assert "/x, the chunk at (50, 0): damaged chunk" in result.stderr


def test_inspect_gives_the_reasons_that_the_connector_logged(tmp_path):
    path, config = tmp_path / "a.h5", tmp_path / "config.yaml"
    config.write_text("{tiers: [], datasets: {exclude: mesh}}")
    program = f"""if True:
        import h5py, numpy as np
        values = np.arange(100_000)
        with h5py.File({str(path)!r}, "w") as f:
            f.create_dataset("taken", data=values)
            f.create_dataset("mesh", data=values)
            f.create_dataset("small", data=values[:10])
            f.create_dataset("lzf", data=values, compression="lzf")
            f.create_dataset("crumbs", data=values, chunks=(100,))
            f.create_dataset("strings", (100_000,), h5py.string_dtype())
            f.create_dataset("outside", data=values, external={str(tmp_path / "raw")!r})"""
    connector = {"HDF5_VOL_CONNECTOR": "hcompress", "HCOMPRESS_CONFIG": str(config)}
    result = command(sys.executable, "-c", program, HCOMPRESS_LOG="info", **connector)
    assert result.returncode == 0, result.stderr
    logged = dict(re.findall(r"(/\w+) passes through: (.*)", result.stderr))
    found = datasets(path, **connector)
    assert found.pop("/taken")["candidates"]
    assert len(found) == 6
    for name, dataset in found.items():
        assert dataset["left_alone"].startswith(logged[name])


def test_inspect_reads_every_corpus_file(corpus):
    from hcompress.cli.commands.inspect import inspect_file

    for path in (corpus / "files").iterdir():
        assert all(dataset.left_alone or "deflate" in dataset.filters for dataset in inspect_file(path)), path


@pytest.mark.parametrize("name", ["inspect", "profile"])
def test_a_bad_file_is_refused_plainly(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("hello")
    of_folder = "there is no HDF5" if name == "inspect" else "Is a directory"
    for path, cause in [("missing.h5", "No such file"), ("notes.txt", "not an HDF5"), (".", of_folder)]:
        result = command("hcompress", name, path, *(["--model-only"] if name == "profile" else []))
        assert result.returncode == 1
        assert cause in result.stderr and "Traceback" not in result.stderr
    assert os.listdir() == ["notes.txt"]


def test_profile_writes_a_configuration_and_a_model_that_work(tmp_path):
    data, tier, config = tmp_path / "a.h5", tmp_path / "fast é", tmp_path / "site.yaml"
    tier.mkdir()
    with h5py.File(data, "w") as file:
        for i in range(8):
            file[str(i)] = RAMP[i]
    arguments = ["profile", data, "-o", config, "--samples", 0, "--tier", tier, "--destination", tmp_path]
    found = report(*arguments)
    assert found["tiers"][0]["bandwidth"] > 0 and found["destination"]["latency"] > 0
    assert {"candidate": "none+lzma", "samples": 8}.items() <= next(
        c for c in found["candidates"] if c["candidate"] == "none+lzma"
    ).items()
    model = json.loads((tmp_path / "site-model.json").read_text())
    assert model != json.loads((CHECKOUT / "config" / "built_in_model.json").read_text())
    assert not any(tier.iterdir())
    assert "--force" in command("hcompress", *arguments).stderr

    # The tier is on the destination's own disk, so it is there only as a comment.
    config.write_text(config.read_text().replace("tiers: []", "tiers:").replace("# - {", "- {"))
    program = "import hcompress; hcompress.put('x', bytes(1000))"
    result = command(sys.executable, "-c", program, HCOMPRESS_CONFIG=str(config), HCOMPRESS_LOG="warning")
    assert (result.returncode, result.stderr) == (0, "")
    assert any(tier.iterdir())


def test_the_configuration_in_the_manual_is_valid(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        re.search(r"```yaml\n(.*?)```", (CHECKOUT / "docs" / "configuration.md").read_text(), re.DOTALL)[1]
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a/mesh"] = RAMP
    assert "datasets.exclude" in datasets(tmp_path / "a.h5", "--config", config, USER="ada")["/a/mesh"]["left_alone"]


def test_demo():
    result = command(sys.executable, CHECKOUT / "examples" / "demo.py")
    assert result.returncode == 0, result.stderr
    assert "Every value came back" in result.stdout
    assert len(re.findall(r"^ram +[\d.]+ .iB +[\d.]+ .iB +\w+\+\w+", result.stdout, re.MULTILINE)) == 2


def test_run_exec_keeps_the_callers_directory_streams_and_status(tmp_path):
    script = 'pwd; cat; echo "[$HDF5_VOL_CONNECTOR]"; exit 3'
    result = subprocess.run(
        [CHECKOUT / "run", "exec", "sh", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"HDF5_VOL_CONNECTOR": "other"},
        input="in\n",
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stdout) == (3, f"{tmp_path}\nin\n[]\n")
    assert "choose from: " in command(CHECKOUT / "run", "bench", "nothing").stderr


def test_the_library_exports_only_its_own_names():
    library = Path(hcompress.PLUGIN_PATH).parents[1] / "libhcompress.so"
    names = command("nm", "--dynamic", "--defined-only", "--extern-only", "--just-symbols", library).stdout.split()
    assert "hcompress_put" in names
    assert [name for name in names if not name.startswith("hcompress_")] == []
    assert "[libhcompress.so.0]" in command("readelf", "--dynamic", library).stdout
