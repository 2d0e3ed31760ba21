import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def corpus():
    """The folder of real data, with `arrays` and `files` in it."""
    path = Path(os.environ.get("HCOMPRESS_CORPUS", CHECKOUT.parent / "shared" / "corpus"))
    if not (path / "arrays").is_dir():
        pytest.skip(f"no corpus at {path}: set HCOMPRESS_CORPUS")
    return path


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """`hcompress repack` keeps records there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
