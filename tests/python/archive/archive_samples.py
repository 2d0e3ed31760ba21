"""Files for the tests, and a comparison that shares no code with the product's."""

import ctypes
import re
import subprocess

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5o, h5p, h5s, h5t

import hcompress
from hcompress._archive.file import hdf5

OURS = hcompress.FILTER_ID


def field(*shape, dtype="f4", seed=0):
    """Smooth, with a little noise."""
    axes = np.meshgrid(*(np.linspace(0, 3 + i, n) for i, n in enumerate(shape)), indexing="ij", sparse=True)
    return (280 + 20 * sum(map(np.sin, axes)) + np.random.default_rng(seed).normal(0, 0.01, shape)).astype(dtype)


def simple_file(path, *shape, **options):
    values = field(*(shape or (100, 200)))
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **options)
    return values


def filters(dataset):
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]


def pending_marker():
    checksum = ctypes.CDLL("libxxhash.so.0")["XXH3_64bits_withSeed"]
    checksum.restype, checksum.argtypes = ctypes.c_uint64, (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64)
    head = bytes([0xC8, 1, 1]) + bytes(range(16))
    return head + checksum(head, len(head), checksum(b"", 0, 0)).to_bytes(8, "little")[:4]


def overwrite_chunk(path, name, corner, data, offset=0):
    with h5py.File(path) as file:
        stored = file[name].id.read_direct_chunk(corner)[1]
    with open(path, "r+b") as file:
        file.seek(file.read().index(stored) + offset)
        file.write(data)


def dump(path, *options):
    """h5dump's account of everything but storage: in creation order, exact, and with references resolved."""
    command = ["h5dump", "--sort_by=creation_order", "--format=%a", "--noindex", "--width=0", *options, path]
    text = subprocess.run(command, capture_output=True, check=True).stdout.split(b"\n", 1)[1]
    text = text.replace(f'"{path}'.encode(), b'"')
    return re.sub(rb"#\d+|(?<=DATASET )\d+|(?<=GROUP )\d+|(?<=DATATYPE )\d+", b"", text).splitlines()  # addresses


def add_attributes(item, file):
    attributes = item.attrs
    attributes["zebra"] = np.float16(1.5)
    attributes["apple"] = "text é"
    attributes["empty"] = h5py.Empty("f4")
    attributes["no elements"] = np.zeros((0, 3), ">i2")
    attributes["fixed"] = np.bytes_("a\0b")
    attributes["flag"] = True
    attributes.create("strings", ["", "b", "ccc"], dtype=h5py.string_dtype("ascii"))
    attributes.create("ragged", np.array([np.arange(n) for n in (0, 1, 3)], object), dtype=h5py.vlen_dtype("i8"))
    attributes["to a group"] = file["g"].ref
    attributes["to a region"] = file["big"].regionref[2:5, 7:9]
    attributes.create("typed", np.zeros(2, file["types/point"].dtype), dtype=file["types/point"])


def add_links(file):
    file["g/back to the root"] = file
    file["g/again"] = file["big"]
    file["soft"] = h5py.SoftLink("/g/again")
    file["dangling"] = h5py.SoftLink("/nowhere")
    file["outside"] = h5py.ExternalLink("other.h5", "/x")
    file["größe"] = 3
    h5g.create(file.id, b"latin \xe9")
    h5o.set_comment(file["g"].id, b"a comment")


def add_layouts(file, folder):
    big = file["big"]
    file.create_dataset("growing", data=field(70, 90), maxshape=(None, 90), chunks=(1, 90), fillvalue=-9)
    for name, compression in (("sparse", None), ("sparse gzip", "gzip")):
        # HDF5 lists the chunks of this shape wrongly in the newer formats.
        sparse = file.create_dataset(name, (90, 150), "f8", maxshape=(90, None), chunks=(30, 50), fillvalue=7,
                                     compression=compression)  # fmt: skip
        sparse[30:60, 100:], sparse[60:, :50] = (field(30, 50), 2) if not compression else (1, 2)
    file.create_dataset("unwritten", (100, 100), "f4", fillvalue=5)
    file.create_dataset("unwritten chunks", (100, 100), "f4", chunks=(10, 10))
    file.create_dataset("no rows", (0, 4), "i4", maxshape=(None, 4))
    file["null"] = h5py.Empty("i2")
    file.create_dataset("checked", data=field(64, 64), fletcher32=True, shuffle=True, compression="gzip")
    file.create_dataset("scaled", data=field(9, 9), scaleoffset=2)
    file.create_dataset("raw", data=field(50, 100), external=str(folder / "raw.bin"), fillvalue=3)
    compact = h5p.create(h5p.DATASET_CREATE)
    compact.set_layout(h5d.COMPACT)
    file.create_dataset("compact", data=np.arange(20), dcpl=compact)
    layout = h5py.VirtualLayout((3, big.shape[1]), "f4")
    layout[0] = h5py.VirtualSource(".", "big", big.shape)[4]
    layout[2] = h5py.VirtualSource("absent.h5", "x", big.shape[1:])
    file.create_virtual_dataset("virtual", layout, fillvalue=-1)
    layout = h5py.VirtualLayout((70, 90), "f4", maxshape=(None, 90))
    layout[: h5s.UNLIMITED] = h5py.VirtualSource(".", "growing", (70, 90), maxshape=(None, 90))[: h5s.UNLIMITED]
    file.create_virtual_dataset("virtual growing", layout)


def add_types(file):
    file["odd floats"] = np.tile(np.array([0x7FA00001, 0xFFC12345, 0x80000000, 1], "u4"), 900).view("f4")
    file["big-endian"] = field(3000, dtype=">f8")
    file["complex"] = field(3000) * 1j
    file["long double"] = np.arange(900, dtype="g")
    file["fixed text"] = np.array([b"row %d" % i for i in range(2000)])
    file.create_dataset("enum", data=np.arange(9000) % 2, dtype=h5py.enum_dtype({"on": 1, "off": 0}, "i2"))
    file.create_dataset("arrays", (500,), "(2,3)f4")[...] = field(500, 2, 3)
    points = file.create_dataset("points", (2000,), file["types/point"])
    points["x"] = field(2000)
    file["gone"] = np.dtype("i2")
    file["gone"].attrs["note"] = "this datatype has no link"
    for name in ("unnamed a", "unnamed b"):
        file.create_dataset(name, data=np.arange(5), dtype=file["gone"], compression="gzip")
    del file["gone"]
    words = file.create_dataset("words", (3000,), h5py.string_dtype(), chunks=(100,), compression="gzip")
    words[:150] = ["", "é", "three"] * 50
    file["one word"] = "scalar"
    targets = [file["big"].ref, h5py.Reference(), file["types/point"].ref, file.ref]
    file.create_dataset("references", data=targets, dtype=h5py.ref_dtype, compression="gzip")
    mask = np.zeros(file["big"].shape, bool)
    mask[[1, 5], [2, 3]] = True
    regions = [file["big"].regionref[1:9:3, :2], file["big"].regionref[mask], h5py.RegionReference()]
    file.create_dataset("regions", data=regions, dtype=h5py.regionref_dtype)
    record = np.dtype([("n", "i1"), ("name", h5py.string_dtype()), ("to", h5py.ref_dtype)])
    file["records"] = np.array([(1, "first", file["g"].ref), (2, "", file["points"].ref)], record)


def zoo(path, libver, track_order):
    """One of everything."""
    simple_file(path.with_name("other.h5"), 3)
    with h5py.File(path, "w", libver=libver, track_order=track_order, userblock_size=1024) as file:
        file.create_dataset("big", data=field(60, 200), track_order=track_order)
        file.create_group("g", track_order=track_order)
        file["types/point"] = np.dtype({"names": ["y", "x"], "formats": ["i1", "f8"], "offsets": [0, 8]})
        for item in (file, file["big"], file["g"], file["types/point"]):
            add_attributes(item, file)
        for number in range(30, 0, -1):
            file[f"g/{number}"] = file["g"].attrs[str(number)] = number
        if libver != "earliest" or track_order:
            file["g"].attrs["huge"] = np.arange(9000.0)
        add_links(file)
        add_layouts(file, path.parent)
        add_types(file)
        file["latitude"] = np.arange(60.0)
        file["latitude"].make_scale("lat")
        file["big"].dims[0].attach_scale(file["latitude"])
        file["big"].dims[1].label = "x"
    with open(path, "r+b") as file:
        file.write(b"#!user block".ljust(1024, b"."))


def add_opaque_references(file):
    """To an object, a region and an attribute, in the form that HDF5 1.12 added and h5py cannot write."""
    datatype = h5t.typewrap(hdf5.call("H5Tcopy", ctypes.c_int64.in_dll(hdf5._library, "H5T_STD_REF_g"),
                                      result=ctypes.c_int64))  # fmt: skip
    values = np.zeros((4, datatype.get_size()), np.uint8)
    region = file["x"].id.get_space()
    region.select_hyperslab((1, 2), (1, 2))
    hdf5.call("H5Rcreate_object", file.id, b"x", 0, values[0])
    hdf5.call("H5Rcreate_region", file.id, b"x", region, 0, values[1])
    hdf5.call("H5Rcreate_attr", file.id, b"x", b"units", 0, values[2])
    space = h5s.create_simple((len(values),))
    hdf5.call("H5Dwrite", h5d.create(file.id, b"references", datatype, space), datatype, 0, 0, 0, values)
    hdf5.call("H5Awrite", h5a.create(file.id, b"references", datatype, space), datatype, values)
    hdf5.call("H5Treclaim", datatype, space, 0, values)
