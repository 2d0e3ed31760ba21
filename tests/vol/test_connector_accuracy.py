"""Error bounds through the connector."""

import h5py
import numpy as np
import pytest
from connector_support import smooth, stored
from numpy.testing import assert_array_equal

import hcompress

VALUES = smooth(600, 1000) / np.float32(7)
VALUES[100:200, 300:] = -999.9
HINTS = {"abs_error": 0.4, "fill_value": -999.9}


@pytest.mark.parametrize("asked_by", ["rule", "program"])
def test_a_bound_gives_the_filters_values_however_the_data_is_written(connector, path, asked_by):
    connector.configure(datasets={"rules": [{"match": "x", **HINTS}] if asked_by == "rule" else []})
    options = {"chunks": (150, 1000), **hcompress.Filter(**HINTS)} if asked_by == "program" else {}
    with connector.open(path, "w") as file:
        file["exact"] = VALUES
        dataset = file.create_dataset("x", VALUES.shape, "f4", fillvalue=1.1, **options)
        for rows in (slice(0, 333), slice(333, 340), slice(340, 590)):
            dataset[rows] = VALUES[rows]
            assert np.abs(dataset[: rows.stop] - VALUES[: rows.stop]).max() <= 0.4
            file.flush()
    returned = stored(path)
    assert_array_equal(returned[:590], hcompress.decompress(hcompress.compress(VALUES[:590], **HINTS)))
    assert 0.39 < np.abs(returned[:590] - VALUES[:590]).max() <= 0.4
    assert np.all(returned[590:] == np.float32(1.1))
    assert_array_equal(stored(path, "exact"), VALUES)
    with h5py.File(path) as file:
        assert hcompress.options_of(file["x"]) == {"priority": "balanced", **HINTS}


@pytest.mark.parametrize("exceptions", [[], [{"match": "x"}]])
def test_a_dataset_that_is_named_later_is_rounded_only_if_any_name_would_be(connector, path, exceptions):
    connector.configure(datasets={"rules": [*exceptions, {"match": "*", **HINTS}]})
    with connector.open(path, "w") as file:
        file["x"] = VALUES
    assert np.array_equal(stored(path), VALUES) == bool(exceptions)
