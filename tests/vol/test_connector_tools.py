"""HDF5's tools, netCDF4 and xarray on the corpus, through the connector."""

import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
from connector_support import FILTER, filters_of, run


def datasets_of(file):
    """Those that h5py can read, and whose values do not depend on addresses in the file."""
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            try:
                if not item.dtype.hasobject:
                    found[name] = item
            except TypeError:
                pass

    file.visititems(add)
    return found


def compare_with_the_filter_alone(original, copy, prefix=""):
    """Gives the number of datasets in `copy` that have the filter."""
    with h5py.File(original) as expected, h5py.File(copy) as file:
        datasets = datasets_of(expected)
        for name, dataset in datasets.items():
            assert np.asarray(file[prefix + name][()]).tobytes() == np.asarray(dataset[()]).tobytes(), (copy, name)
        return sum(filters_of(file[prefix + name]) == [FILTER] for name in datasets)


def test_h5repack_h5diff_h5dump_and_h5copy(connector, corpus, tmp_path):
    def check(original):
        repacked, copied = (tmp_path / f"{original.name}.{step}" for step in ("repacked", "copied"))
        # Without a filter option, h5repack copies the datasets without reading them.
        connector.run("h5repack", "-f", "NONE", original, repacked)
        compressed = compare_with_the_filter_alone(original, repacked)

        plain = tmp_path / f"{original.name}.plain"
        run(["h5repack", "-f", "NONE", original, plain])
        difference = connector.run("h5diff", "-c", original, repacked, check=False)
        assert difference.returncode == run(["h5diff", original, plain], check=False).returncode, difference.stdout

        with h5py.File(repacked) as file:
            dump = ["h5dump", "-A", 0]
            if largest := max(datasets_of(file).values(), key=lambda dataset: dataset.nbytes, default=None):
                dump += ["-d", largest.name, "-c", ",".join(str(min(size, 5)) for size in largest.shape)]
        assert connector.run(*dump, repacked).stdout.splitlines()[1:] == run([*dump, original]).stdout.splitlines()[1:]

        connector.run("h5copy", "-i", repacked, "-o", copied, "-s", "/", "-d", "/copy")
        assert compare_with_the_filter_alone(original, copied, "copy/") == compressed
        return compressed

    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(check, sorted((corpus / "files").iterdir())))
    assert np.count_nonzero(counts) > len(counts) / 2


def test_h5diff_sees_a_difference_in_compressed_data(connector, tmp_path):
    for name, last in (("first.h5", 0), ("second.h5", 1)):
        with connector.open(tmp_path / name, "w") as file:
            file["x"] = np.append(np.arange(100000), last)
    result = connector.run("h5diff", "first.h5", "second.h5", check=False)
    assert (result.returncode, "1 differences found" in result.stdout) == (1, True)


def test_netcdf4_and_xarray(connector, corpus, tmp_path):
    script = """
        import sys, netCDF4, xarray
        for number, path in enumerate(sys.argv[1:]):
            with xarray.open_datatree(path, engine="netcdf4", decode_cf=False) as tree:
                tree.load()
            for node in tree.subtree:
                for variable in node.variables.values():
                    variable.encoding = {}
            for engine in ("netcdf4", "h5netcdf"):
                tree.to_netcdf(f"{number}-{engine}.nc", engine=engine)
                with netCDF4.Dataset(f"{number}-{engine}.nc", "a") as file:
                    file.createDimension("added", None)
                    file.createVariable("added", "i4", "added")[:50000] = range(50000)
                with xarray.open_datatree(f"{number}-{engine}.nc", engine="netcdf4", decode_cf=False) as copy:
                    assert list(copy["added"].values) == list(range(50000))
                    for node in tree.subtree:
                        for name, variable in node.variables.items():
                            read = copy[node.path].variables[name]
                            # xarray adds a dimension to characters.
                            assert variable.squeeze().equals(read.squeeze()), (path, name)
        """
    originals = sorted((corpus / "files").glob("*.nc"))
    connector.configure(min_size="1KiB")
    connector.run(sys.executable, "-c", textwrap.dedent(script), *originals)
    compared = 0
    for number, original in enumerate(originals):
        for engine in ("netcdf4", "h5netcdf"):
            with h5py.File(original) as expected, h5py.File(tmp_path / f"{number}-{engine}.nc") as file:
                assert filters_of(file["added"]) == [FILTER]
                for name, dataset in datasets_of(expected).items():
                    if dataset.ndim > 1 and name in file and filters_of(file[name]) == [FILTER]:
                        np.testing.assert_array_equal(np.ravel(file[name]), np.ravel(dataset))
                        compared += 1
    assert compared > 10
