"""Files of many kinds of data and options, for copy_datasets to filter."""

import itertools

import h5py
import numpy as np

import hcompress

PRIORITIES = ("fast", "balanced", "archive")
BOUNDS = {
    "fine": {"abs_error": 0.003},
    "coarse": {"abs_error": 0.7},
    "bits": {"significant_bits": 9},
    "filled": {"abs_error": 0.05, "fill_value": -999.9, "valid_range": (-40, 40)},
    "guarded": {"abs_error": 0.05, "significant_bits": 12, "fill_value": -999.9, "valid_range": (-40, 40)},
}


def arrays():
    random = np.random.default_rng(0)
    z, y, x = np.indices((6, 40, 50))
    smooth = 30 * np.sin(x / 9 + z / 5) * np.cos(y / 7)
    rough = random.normal(size=x.shape).cumsum(1).cumsum(2) / 5
    special = rough.astype("f4")
    special.flat[::37] = np.resize([np.nan, np.inf, -np.inf, -0.0, 1e-42, 3e38], special.flat[::37].shape)
    special.view("u4").flat[5::501] = 0xFF812345  # a NaN that arithmetic changes, on each CPU in its own way
    table = np.zeros(3000, [("id", "u4"), ("xyz", ">f4", 3), ("mass", "f8"), ("name", "S5")])
    table["id"], table["xyz"], table["mass"] = np.arange(3000), rough.reshape(-1, 3)[:3000], rough.flat[:3000].round(2)
    table["name"] = random.choice([b"C", b"Fe", b"water"], 3000)
    return {
        "smooth-f4": smooth.astype("f4"),
        "smooth-f8": smooth,
        "rough-f2": rough.astype("f2"),
        "rough-f4": (rough + smooth).astype("f4"),
        "rough-big-endian": rough.astype(">f8"),
        "widened": rough.astype("f4").astype("f8"),
        "decimals": rough.round(2),
        "scaled": (rough * 20).round().astype("f4") * np.float32(0.013) + np.float32(273.15),
        "levels": np.exp(rough.round() / 7),
        "gaps": np.where(smooth < -5, -999.9, rough).astype("f4"),
        "nan-gaps": np.where(smooth < -5, np.nan, rough),
        "special": special,
        "tiny-and-huge": rough * 10.0 ** random.integers(-320, 300, rough.shape),
        "complex": (smooth + 1j * rough).astype("c8"),
        "signal": (np.sin(np.arange(20_000) / 3.1) * 900 + random.normal(size=20_000)).astype("f4"),
        "mirrored": np.concatenate([rough[0], rough[0, ::-1], rough[0]]),
        "noise": random.random(5000),
        "constant": np.full((50, 50), 2.5),
        "short": np.array([1.5, 2.5, 3], "f4"),
        "four-axes": random.normal(size=(3, 9, 31, 45)).cumsum(1).cumsum(2).cumsum(3).astype("f4"),
        "resolved": sum(np.sin(np.indices((210, 190)).T @ random.uniform(-0.7, 0.7, 2)) for _ in range(5)).T.copy(),
        "counts-u1": random.poisson(0.3, x.shape).astype("u1"),
        "image-i2": (smooth * 90 + rough * 9).astype("i2"),
        "image-u4": (smooth * 9e4 + rough * 99 + 1e7).astype("u4"),
        "times-i8": random.integers(0, 1000, 8000).cumsum() + 2**60,
        "random-bytes": random.integers(0, 256, 9000, "u1"),
        "text": np.frombuffer(b" ".join(b"line %d of the log" % (n * n % 337) for n in range(900)), "S1"),
        "words": np.frombuffer(b" ".join(random.choice([b"%x" % n**5 for n in range(99)], 9000)), "S1"),
        "table": table,
    }


def several_slabs():
    return np.random.default_rng(1).normal(size=(700, 900)).cumsum(0).cumsum(1).astype("f4")


def cases():
    """A name, an array and the filter's options."""
    data = arrays()
    for (name, array), priority in itertools.product(data.items(), PRIORITIES):
        yield f"{name} {priority}", array, {"priority": priority}
        for bound, options in BOUNDS.items() if array.dtype.kind in "fcV" else ():
            yield f"{name} {priority} {bound}", array, {"priority": priority, **options}
    for name, transform in itertools.product(
        ("scaled", "gaps", "rough-big-endian", "image-i2"), hcompress.transforms()
    ):
        yield f"{name} {transform}", data[name], {"transform": transform}
    # These fit their predictors in floating point. Only `compress_once` grants the wavelets.
    for name, array in data.items():
        for transform in ("fitted", "mixed"):
            yield f"{name} pinned to {transform}", array, {"transform": transform}
        for transform, bound in itertools.product(("fitted", "mixed", "wavelet"), ("fine", "coarse", "filled")):
            if array.dtype.kind == "f":
                yield f"{name} pinned to {transform} {bound}", array, {"transform": transform, **BOUNDS[bound]}
    # The other libraries' versions differ between the builds.
    for codec in ("lz4", "lz4fast", "lz4hc", "zstd", "lzma", "bzip2", "ans", "bitpack"):
        yield f"image-i2 with {codec}", data["image-i2"], {"codec": codec}
    for name, bandwidth in itertools.product(("rough-f4", "text", "table"), (1e4, 3e6, 1e9)):
        weights = {"compress": 0.2, "decompress": 0.3, "ratio": 0.5}
        yield f"{name} at {bandwidth}", data[name], {"weights": weights, "bandwidth": bandwidth}
    for priority in PRIORITIES:
        yield f"several slabs {priority}", several_slabs(), {"priority": priority}


def write_unfiltered(path, cases):
    with h5py.File(path, "w") as file:
        for name, array, options in cases:
            dataset = file.create_dataset(name, data=array, chunks=array.shape)
            dataset.attrs["options"] = np.array(hcompress.Filter(**options).filter_options, "u4")


def stored_in(path):
    """Of each dataset: its filters' IDs and parameters, its one chunk's filter mask, and that chunk."""

    def stored(dataset):
        properties = dataset.id.get_create_plist()
        filters = [properties.get_filter(i)[:3:2] for i in range(properties.get_nfilters())]
        return filters, *dataset.id.read_direct_chunk((0,) * dataset.ndim)

    with h5py.File(path) as file:
        return {name: stored(dataset) for name, dataset in file.items()}


def values_in(path):
    """Of a file without filters."""
    datasets = stored_in(path)
    assert not any(filters for filters, _, _ in datasets.values())
    return {name: chunk for name, (_, _, chunk) in datasets.items()}
