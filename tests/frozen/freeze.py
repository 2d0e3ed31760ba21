"""Adds the samples that this folder lacks. It never replaces one: what a release wrote, every later one must read.

./run exec python tests/frozen/freeze.py
"""

import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

import hcompress

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def walk(*shape, seed=0):
    values = np.random.default_rng(seed).normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return values


def chunks():
    """Name, array and options. A name starts with the transform and the codec that the sample must show."""
    field, line = walk(12, 25), walk(400)
    counts, decimals = (field * 3).astype("i2"), field.round(1)
    gaps = np.where(field < np.median(field), -999.9, field).astype("f4")
    table = np.zeros(150, [("id", "u4"), ("xyz", ">f4", 3), ("name", "S5"), ("row", "u1", 20)])
    table["id"], table["xyz"], table["name"] = np.arange(150), walk(150, 3).round(), "atom"
    text = np.frombuffer(b" ".join(b"line %d of the log" % (n * n % 37) for n in range(60)), "u1")
    for codec in hcompress.codecs():
        yield f"none+{codec}", text % 8 if codec == "bitpack" else text, {}
    for name, array in {
        "shuffle+zstd": counts,
        "delta+lz4": np.arange(500, dtype="u8") * 3,
        "isobar+ans": (line + 100).astype("f4"),
        "primacy+ans": line[:200] + 100,
        "lorenzo+ans": field.astype("f4") + 100,
        "lorenzo+ans.big-endian": counts.astype(">i8"),
        "lorenzo+ans.bytes": field.astype("i1"),
        "lorenzo+ans.halves": field.astype("f2"),
        "lorenzo+ans.many-lanes": (walk(9000) * 2000).astype("i4"),
        "lorenzo+ans.many-tables": (np.diff(walk(9001)) * np.repeat([0, 1, 9, 0.2, 3, 0], 1500)).astype("i2"),
        "lorenzo+ans.two-subtasks": np.arange(140_000),
        "lorenzo+bitpack": (walk(60, 70) / 3).astype("i4"),
        "lorenzo+zstd": counts.astype("u4"),
        "narrow+ans": field.astype("f2").astype("f8"),
        "masked+ans": gaps,
        "step+ans": decimals,
        "step+ans.corrected": np.where(field == field.max(), np.pi, decimals * 0.3).astype("f4"),
        "step+bitpack.masked": np.where(field < -5, np.nan, decimals),
        "dictionary+ans": np.exp(field.round() / 7),
        "repeat+ans": np.concatenate([line[:60], line[59::-1], line[:60]]),
        "constant+none": np.full((9, 9), 2.5),
        "fields+ans": table,
    }.items():
        yield name, array, {}
    calm = np.where(np.arange(24) < 9, walk(2, 3, 20, 24) / 9, 0)
    for name, array in {
        "": np.pad(walk(30, 40), 20).astype("f4"),
        ".line": walk(1500) * np.repeat([0.1, 1, 300], 500),
        ".four-axes": calm,
        ".masked": np.where(walk(3, 20, 24, seed=1) < 0, np.nan, walk(3, 20, 24)),
        ".spline": 300 * np.sin(np.arange(9000) / 170),
        ".spline-in-a-box": 30 * np.sin(np.indices((2, 19, 18, 21)).T @ [1, 0.07, 0.09, 0.11]).T,
        ".too-large": line * 1e10,
    }.items():
        yield f"context+ans{name}", array, {"abs_error": 1}
    yield from large_chunks()
    yield from packed_chunks()
    yield from fitted_chunks()
    yield from wavelet_chunks()


def waves(*shape):
    """A resolved field, of both signs."""
    random = np.random.default_rng(len(shape))
    return sum(np.sin(np.indices(shape).T @ random.uniform(-0.7, 0.7, len(shape)) + phase).T for phase in range(5))


def large_chunks():
    """What the coders do only with many values."""
    for name, size in (("several-tables", 30_000), ("widest", 100_000)):
        spreads = np.repeat([0, 1, 40, 0.3, 9, 3, 100, 0, 2, 20], size // 10)
        yield f"none+ans.{name}", np.random.default_rng(0).normal(0, spreads).astype("i8").astype("i1"), {}
    yield "mixed+ans.halved-counts", np.random.default_rng(0).poisson(3, 40_000).astype("i2"), {}
    yield "delta+zstd.wider-than-a-slab", (np.arange(2**20 + 1) // 999).astype("u1").view(f"V{2**20 + 1}"), {}


def packed_chunks():
    counts = np.random.default_rng(0).poisson(1, 700)
    counts[[40, 500]] = -1, 70_000
    yield "lorenzo+bitpack.counts", counts.astype("i4"), {}
    yield "lorenzo+bitpack.bytes", walk(12, 25).astype("i1"), {}
    yield "narrow+bitpack.doubles", (walk(200) + 100).astype("f4").astype("f8"), {}


def fitted_chunks():
    odd = waves(24, 40).astype("f4")
    odd.flat[[5, 100, 200, 300, 400, 500]] = 0, -0.0, np.nan, -np.inf, 1e-40, 1e30
    gaps = np.where(walk(30, 40) < 0, -999.9, waves(30, 40)).astype("f4")
    for name, array in {
        "": waves(7, 12, 40).astype("f4"),
        ".doubles": waves(600),
        ".odd-floats": odd,
        ".widened": waves(20, 30).astype("f4").astype(">f8"),
        ".integers": (waves(400, 3) * 3000).astype("i2") * 4,
        ".far-integers": (waves(500) * 1e6).astype("i8") + 2**50,
        ".too-wide": (walk(300) * 1e12).astype("i8"),
        ".steps": (waves(30, 40) * 10).round(2),
        ".masked": gaps,
    }.items():
        yield f"fitted+ans{name}", array, {}
    edges = np.where(walk(50, 60) > 0, walk(50, 60, seed=1), 0).round()
    jumps = np.random.default_rng(0).choice([1, 1, 2, 300, 2**29], 1500, p=[0.5, 0.45, 0.03, 0.015, 0.005])
    layers = (np.sin(np.indices((92, 91)).sum(0) / 30) * 20).round() * np.array([7, 11])[:, None, None]
    for name, array in {
        "": edges.astype("i2"),
        ".four-axes": (walk(2, 6, 12, 20) / 3).astype("u1"),
        ".line": (walk(1500) * np.repeat([0.1, 1, 300], 500)).astype("i4"),
        ".jumps": jumps.cumsum().astype("u4"),
        ".resolved": waves(96, 90).astype("f4"),
        ".masked": gaps,
        ".steps": walk(30, 40).round(1),
        ".ranks": np.exp(walk(40, 60).round() / 7),
        ".layers": layers.astype("i2"),
    }.items():
        yield f"mixed+ans{name}", array, {}


def wavelet_chunks():
    odd = waves(30, 41) + 9
    odd[:9, :20], odd[20:, 30:] = -999, 0
    odd.flat[[500, 600, 700, 800]] = np.nan, np.inf, -0.0, 40
    yield "wavelet+ans", waves(9, 20, 33).astype("f4"), {"abs_error": 0.05}
    yield "wavelet+ans.line", walk(1001), {"abs_error": 0.7}
    yield "wavelet+ans.four-axes", walk(2, 5, 11, 16).astype(">f4"), {"abs_error": 3}
    yield "wavelet+ans.exact-values", odd, {"abs_error": 0.1, "fill_value": -999}


def datasets():
    """Each section of cd_values."""
    yield "plain", {}
    yield "pinned", {"priority": "fast", "codec": "zstd", "transform": "shuffle"}
    yield "weighted", {"weights": {"compress": 0.25, "decompress": 0.5, "ratio": 1}, "bandwidth": 1e7}
    yield "bounded", {"priority": "archive", "abs_error": 0.1, "fill_value": [-999.9, 1e20]}
    yield "shortened", {"significant_bits": 5}
    yield "repeated-priority", {"priority": "archive"}


def add_grids(expected):
    """Each kind of grid: values, and what a bound makes of them."""
    values = walk(200) * np.logspace(-2, 2, 200)
    arrays = {"f2": values, "f4": values, "f8": values, "c8": values + 1j * values[::-1]}
    bounds = {"abs": {"abs_error": 0.3}, "bits": {"significant_bits": 4}}
    bounds["both"] = bounds["abs"] | bounds["bits"]
    for (dtype, array), (name, options) in itertools.product(arrays.items(), bounds.items()):
        exact = array.astype(dtype)
        rounded = hcompress.decompress(hcompress.compress(exact, **options))
        add(expected, f"grid-v0/{dtype}.{name}.bin", exact.tobytes(), {"options": options, "rounded": digest(rounded)})


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:32]


def add(expected, path, content, facts):
    if not (HERE / path).exists():
        (HERE / path).parent.mkdir(exist_ok=True)
        (HERE / path).write_bytes(content)
        expected[path] = facts


def stage(work, **more):
    """A closed file whose data is still in two tiers. It comes from another host, wherever the tests run."""
    shim = (
        '#include <string.h>\nint gethostname(char* name, size_t size) { strncpy(name, "elsewhere", size); return 0; }'
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", work / "host.so"], input=shim.encode(), check=True)
    tiers = [
        {"name": name, "path": f"tiers/{name}", "capacity": "8MiB", "bandwidth": "1GB/s"} for name in ("ram", "disk")
    ]
    settings = {"tiers": tiers, "destination": {"bandwidth": "100MB/s"}, "drain": "manual", "replicas": 2}
    (work / "config.json").write_text(json.dumps(settings | {"datasets": {"min_size": 0}} | more) + "\n")
    values = walk(40, 50).round().astype("f4")
    np.save(work / "values.npy", values)
    script = (
        "with h5py.File('file.h5', 'w') as f: f.create_dataset('x', data=numpy.load('values.npy'), chunks=(15, 50))"
    )
    variables = {"HDF5_VOL_CONNECTOR": "hcompress", "HCOMPRESS_CONFIG": "config.json", "LD_PRELOAD": work / "host.so"}
    subprocess.run(
        [sys.executable, "-c", f"import h5py, numpy\n{script}"], cwd=work, env=os.environ | variables, check=True
    )
    return values


def add_staged(expected, suffix="", **settings):
    with tempfile.TemporaryDirectory(prefix="frozen-") as folder:
        work = Path(folder)
        values = stage(work, **settings)
        journal = next(work.glob("tiers/ram/*-journal-*"))
        version = journal.name.split("-")[1]
        add(expected, f"journal-{version}/closed{suffix}.bin", journal.read_bytes(), None)
        if not (HERE / f"staged-{version}{suffix}").exists():
            shutil.copytree(
                work, HERE / f"staged-{version}{suffix}", ignore=shutil.ignore_patterns("*.so", "*.npy", ".hcompress-*")
            )
            expected[f"staged-{version}{suffix}"] = digest(values)


def add_partner_copies(expected):
    """What is left of a job on two nodes when the first is lost."""
    sys.path.append(str(ROOT / "tests" / "vol"))
    from cluster_nodes import TWO_NODES, Cluster, python

    if "partner-v1" in expected:
        return
    script = """
        with h5py.File(path, "w", driver="mpio", comm=world) as file:
            file.create_dataset("x", (2, 500), "i4", chunks=(1, 250))[world.rank] = np.arange(500) + 500 * world.rank
        """
    with tempfile.TemporaryDirectory(prefix="frozen-") as folder:
        cluster = Cluster(Path(folder))
        tiers = [{"name": "disk", "path": "local/tier", "capacity": "8MiB", "bandwidth": "1GB/s"}]
        cluster.configure(tiers=tiers, drain="manual", replicas=2, datasets={"min_size": 0})
        try:
            cluster.start()
            cluster.job(TWO_NODES, *python(script, "file.h5"))
        finally:
            cluster.stop()
        shutil.copytree(Path(folder, "disks/node2/tier"), HERE / "partner-v1/local/tier")
        for name in ("file.h5", "cluster.yaml"):
            shutil.copy(Path(folder, name), HERE / "partner-v1")
    expected["partner-v1"] = digest(np.arange(1000, dtype="i4"))


def add_tier_files(expected):
    """The read cache's files and a named buffer. Their names are part of the format, and differ with each run."""
    values = walk(25, 30)
    with tempfile.TemporaryDirectory(prefix="frozen-") as folder:
        work = Path(folder)

        def run(script, tiers, **variables):
            settings = {"tiers": tiers, "hot_data": {"after_reads": 2}}
            (work / "config.json").write_text(json.dumps(settings))
            variables["HCOMPRESS_CONFIG"] = "config.json"
            command = [sys.executable, "-c", f"import h5py, hcompress, numpy\n{script}"]
            subprocess.run(command, cwd=work, env=os.environ | variables, check=True)

        with h5py.File(work / "file.h5", "w") as file:
            file.create_dataset("x", data=np.arange(500, dtype="i4"), chunks=(250,), **hcompress.Filter())
        for _ in range(2):
            read = "with h5py.File('file.h5') as file: file['x'][()]"
            run(read, [{"path": "cache", "capacity": "8MiB"}], HDF5_VOL_CONNECTOR="hcompress")
        # It does not fit into the first tier, and so is cut in two.
        np.save(work / "values.npy", values)
        tiers = [{"path": "buffer/ram", "capacity": "4KiB"}, {"path": "buffer/disk", "capacity": "4KiB"}]
        run("hcompress.put('frozen', numpy.load('values.npy'), codec='none')", tiers)

        for kind, facts in {"cache": None, "buffer": digest(values)}.items():
            version = next((work / kind).rglob("hcompress-*")).name.split("-")[1]
            if not (HERE / f"{kind}-{version}").exists():
                shutil.copytree(work / kind, HERE / f"{kind}-{version}")
                expected[f"{kind}-{version}"] = facts


def add_crashed_files(expected):
    sys.path.append(str(ROOT / "tests" / "vol"))
    import crashed_files

    makers = {
        "redo-v1/half-applied.h5": crashed_files.make_half_applied,
        "holes-v1/overwritten.h5": crashed_files.make_with_hole,
    }
    for name, make in makers.items():
        if name not in expected:
            with tempfile.TemporaryDirectory() as work:
                path = Path(work, "out", "file.h5")
                path.parent.mkdir()
                make(path)
                add(expected, name, path.read_bytes(), None)


def main():
    listing = HERE / "expected.json"
    expected = json.loads(listing.read_text()) if listing.exists() else {}
    for name, array, options in chunks():
        transform, codec = name.split(".")[0].split("+")
        stored = hcompress.compress(
            array, transform=transform, codec=None if transform == "constant" else codec, **options
        )
        values = hcompress.decompress(stored) if options else array
        add(expected, f"chunk-v{stored[1]}/{name}.bin", stored, digest(values))

    for name, options in datasets():
        with h5py.File(name, "w", driver="core", backing_store=False) as file:
            values = walk(12, 25).astype("f4")
            dataset = file.create_dataset("x", data=values, chunks=(7, 25), fillvalue=7, **hcompress.Filter(**options))
            file.flush()
            words = np.array(dataset.id.get_create_plist().get_filter(0)[2], "<u4")
            version = words[0] >> 16 & 0xFF
            add(expected, f"cd_values-v{version}/{name}.bin", words.tobytes(), {"priority": "balanced", **options})
            if name == "bounded":
                image = file.id.get_file_image()
                with h5py.File(h5py.h5f.open_file_image(image)) as copy:
                    add(expected, f"file-v{version}/{name}.h5", image, digest(copy["x"][...]))

    model = json.loads((ROOT / "config" / "built_in_model.json").read_text())
    model["candidates"] = {name: model["candidates"][name] for name in ("none+lz4", "lorenzo+ans")}
    add(expected, f"model-v{model['version']}/two-candidates.json", json.dumps(model).encode(), None)
    add_grids(expected)
    add_staged(expected)
    add_staged(expected, "-gzip", format="gzip")
    add_partner_copies(expected)
    add_tier_files(expected)
    add_crashed_files(expected)
    lines = (f"{json.dumps(path)}: {json.dumps(facts)}" for path, facts in sorted(expected.items()))
    listing.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
