"""python station_table.py ROWS GAUGES STAGE: an indexed table and a fixed frame, through pandas and PyTables."""

import sys

import numpy as np
import pandas as pd

PATH = "stations.h5"
ROWS, GAUGES = map(int, sys.argv[1:3])
QUERIES = ("station == 7", "station == 3000", f"index >= {ROWS - 50} & index < {ROWS + 50}", "index == 9000")


def readings(first, count):
    """A station's rows are together, so that its index points to few of the table's chunks."""
    rows = np.arange(first, first + count)
    rain = np.random.default_rng(first).poisson(3, (count, GAUGES)) / 2
    return pd.DataFrame(rain, index=rows).add_prefix("gauge").assign(station=rows // 10)


def calibration(seed):
    return pd.DataFrame(np.random.default_rng(seed).poisson(20, (5000, 8)) / 4)


def write():
    readings(0, ROWS).to_hdf(PATH, key="readings", format="table", data_columns=["station"])
    calibration(1).to_hdf(PATH, key="calibration")


def append():
    readings(ROWS, ROWS // 4).to_hdf(PATH, key="readings", format="table", append=True)


def overwrite():
    with pd.HDFStore(PATH) as store:
        store.get_storer("readings").table.modify_column(100, 9100, colname="station", column=np.arange(9000) % 10)
        store.remove("readings", start=ROWS + 1000, stop=ROWS + 3000)
        store.put("calibration", calibration(2))


def query():
    """An index that no longer fits its table finds too few rows, and raises no error."""
    with pd.HDFStore(PATH, "r") as store:
        whole = store["readings"]
        assert store.get_storer("readings").table.will_query_use_indexing("station == 7")
        for condition in QUERIES:
            found = store.select("readings", where=condition)
            pd.testing.assert_frame_equal(found, whole.query(condition), obj=condition)
            assert len(found) > 0, condition
            print(condition, len(found), pd.util.hash_pandas_object(found).sum())
        print(pd.util.hash_pandas_object(store["calibration"]).sum())


if __name__ == "__main__":
    {"write": write, "append": append, "overwrite": overwrite, "query": query}[sys.argv[3]]()
