"""h5py's own tests have the same results through the connector as without it."""

import os
import sys
import xml.etree.ElementTree as ElementTree
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
from connector_support import HERE, Connector, run

SUITE = Path(h5py.__file__).parent / "tests"

# With `min_size: 0`. docs/connector.md lists them.
ASSERT_CONTIGUOUS_STORAGE = {
    "TestFileAlignment.test_alignment_set_above_threshold",
    "TestFileAlignment.test_alignment_set_below_threshold",
    "TestFileAlignment.test_no_alignment_set",
}


def results_of(directory, min_size):
    """Without the connector if `min_size` is None."""
    directory.mkdir()
    connector = Connector(directory)
    connector.configure(min_size=min_size or 0)
    # The ros3 tests contact a public server.
    left_out = [f"--ignore={SUITE / 'test_ros3.py'}", "-k", "not ros3"]
    options = ["-q", "-p", "no:cacheprovider", "--junit-xml=results.xml", "--basetemp=scratch"]
    command = [sys.executable, "-m", "pytest", SUITE, *left_out, *options]
    if min_size is None:
        run(command, env=os.environ, cwd=directory, check=False, seconds=600)
    else:
        connector.run(*command, check=False, seconds=600)
        assert connector.reports()
        assert connector.staged_files() == []
    cases = ElementTree.parse(directory / "results.xml").iter("testcase")
    return {f"{case.get('classname')}.{case.get('name')}": [part.tag for part in case] for case in cases}


def test_h5py_suite(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        native, usual, everything = pool.map(lambda size: results_of(tmp_path / str(size), size), [None, "64KiB", 0])
    assert list(native.values()).count([]) > 700
    assert usual == native
    assert everything.keys() == native.keys()
    differing = {".".join(name.split(".")[-2:]) for name in native if everything[name] != native[name]}
    assert differing == ASSERT_CONTIGUOUS_STORAGE
    manual = (HERE.parents[1] / "docs/connector.md").read_text()
    assert all(name.split(".")[1] in manual for name in ASSERT_CONTIGUOUS_STORAGE)
