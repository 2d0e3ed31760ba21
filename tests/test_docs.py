"""The examples of the README and of docs/ work as they are written. docs_runner.py has the markers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import docs_runner
import h5py
import numpy as np
import pytest
import xarray as xr

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]

# The commands that take minutes have tests of their own.
RUN = f"""#!/bin/bash
case $1 in
  exec) exec "${{@:2}}" ;;
  bench) [ $# = 1 ] || test -f "{CHECKOUT}/tests/bench/bench_$2.py" ;;
  *) "{CHECKOUT}/run" help | grep "./run $1 " ;;
esac
"""
SIMULATION = f"""#!{sys.executable}
import sys, h5py, numpy
with h5py.File(sys.argv[1] if sys.argv[1:] else "out.h5", "w") as file:
    file["x"] = numpy.arange(1e6)
"""
TIERS = """
tiers:
  - {name: ram, path: tiers/ram, capacity: 1GiB, bandwidth: 5GB/s}
  - {name: bb, path: tiers/bb, capacity: 4GiB, bandwidth: 1GB/s, shared: true}
destination: {bandwidth: 100MB/s}
"""


@pytest.fixture
def readers_directory(tmp_path):
    """With the files that the pages take for granted."""
    for name, text in {"run": RUN, "simulation": SIMULATION, "my_script.py": SIMULATION, "tiers.yaml": TIERS}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    field = (280 + np.cumsum(np.random.default_rng(0).normal(size=(8, 90, 180)), axis=2)).astype("f4")
    with h5py.File(tmp_path / "sample.h5", "w") as file:
        file["x"] = np.arange(1e5)
        file["temperature"] = field
    axes = {"time": np.arange(8), "lat": np.linspace(-89, 89, 90), "lon": np.linspace(1, 359, 180)}
    xr.Dataset({"temperature": (tuple(axes), field)}, axes).to_netcdf(tmp_path / "sample.nc")
    return tmp_path


def with_real_programs():
    """The variables of someone who has installed hcompress beside NCO, CDO, pandas and dask, and set nothing."""
    prefix = os.environ.get("HCOMPRESS_PROGRAMS")
    if not prefix:
        pytest.skip("`./run test` installs the programs and sets HCOMPRESS_PROGRAMS")
    variables = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    return variables | {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "CONDA_PREFIX": prefix}


def run_page(page, directory):
    variables = dict.fromkeys(("HOME", "TMPDIR", "SCRATCH"), str(directory))
    variables["HCOMPRESS_CONFIG"] = str(directory / "tiers.yaml")
    return subprocess.run(
        [sys.executable, docs_runner.__file__, page],
        cwd=directory,
        env=(with_real_programs() if page.name == "tools.md" else os.environ) | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.name)
def test_the_examples_run(page, readers_directory):
    fences = re.findall(r"^ *```", page.read_text(), re.MULTILINE)
    assert len(fences) == 2 * len(list(docs_runner.blocks_of(page)))
    result = run_page(page, readers_directory)
    assert result.returncode == 0, result.stdout[-4000:]


@pytest.mark.parametrize(
    "block",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\n./run bench nothing\n```",
        "```python\nhcompress.Filter('fats')\n```",
        "```yaml\npriorty: fast\n```",
        "<!-- not run: it is long -->\n```sh\necho 'open\n```",
    ],
)
def test_a_wrong_example_is_noticed(block, readers_directory):
    page = readers_directory / "page.md"
    page.write_text(f"Text\n\n{block}\n")
    result = run_page(page, readers_directory)
    assert result.returncode == 1
    assert "== page.md, line" in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], path
