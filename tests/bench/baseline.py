"""The filter of an earlier commit, as one more contender. It has the same ID, so it runs in a process of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from contenders import Filter, Result

ROOT = Path(__file__).resolve().parents[2]


def _build(revision: str) -> Path:
    """Returns its plugin folder."""
    git = ["git", "-C", ROOT]
    commit = subprocess.check_output([*git, "rev-parse", "--short=7", "--end-of-options", revision], text=True).split()[
        -1
    ]
    source, build = (ROOT / "build-baseline" / commit / name for name in ("source", "build"))
    if not (build / "build.ninja").exists():
        source.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-xC", source], input=subprocess.check_output([*git, "archive", commit]), check=True)
        prefix = f"-DCMAKE_PREFIX_PATH={os.environ['CONDA_PREFIX']}"
        subprocess.run(["cmake", "-S", source, "-B", build, "-GNinja", prefix], stdout=sys.stderr, check=True)
    subprocess.run(["ninja", "--quiet", "-C", build, "hcompress_filter"], stdout=sys.stderr, check=True)
    return build / "lib" / "hcompress" / "plugins"


class Baseline:
    def __init__(self, revision: str) -> None:
        plugins = _build(revision)
        variables = {
            "HDF5_PLUGIN_PATH": str(plugins),
            "HCOMPRESS_LIBRARY": str(plugins.parents[1] / "libhcompress.so"),
            "PYTHONPATH": str(plugins.parents[3] / "source" / "python"),
        }
        self._process = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | variables
        )
        self._array = None

    def measure(self, priority: str, array: np.ndarray, chunks: tuple[int, ...]) -> Result:
        # Sent once, since that would leave the caches colder than the other contenders find them.
        pickle.dump((priority, None if array is self._array else array, chunks), self._process.stdin)
        self._process.stdin.flush()
        self._array = array
        return pickle.load(self._process.stdout)

    def contender(self, priority: str) -> "_Contender":
        return _Contender(self, priority)


class _Contender:
    def __init__(self, baseline: Baseline, priority: str) -> None:
        self._baseline, self._priority = baseline, priority

    def run(self, array: np.ndarray, chunks: tuple[int, ...]) -> Result:
        return self._baseline.measure(self._priority, array, chunks)


def _serve() -> None:
    import hcompress

    array = None
    while sys.stdin.buffer.peek():
        priority, sent, chunks = pickle.load(sys.stdin.buffer)
        array = array if sent is None else sent
        pickle.dump(Filter({**hcompress.Filter(priority)}).run(array, chunks), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
