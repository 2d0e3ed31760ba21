"""The includes point one way: a folder uses only those that come before it in docs/architecture.md."""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
# What each top-level folder may use of the others.
MAY_USE = {
    "config": (),
    "codecs": (),
    "tiers": ("config", "codecs/base"),
    "engine": ("config", "codecs", "tiers"),
    "filter": ("config", "codecs", "engine"),
    "decoder": ("codecs", "filter"),
    "vol": ("config", "codecs", "tiers", "engine", "filter"),
}
INCLUDE = re.compile(r'^#\s*(?:include|define HWY_TARGET_INCLUDE) "(\w+/[^"]+)"', re.MULTILINE)


def folders_in_order():
    manual = (CHECKOUT / "docs/architecture.md").read_text()
    return [name for name in re.findall(r"^\| `([\w/]+)/` \|", manual, re.MULTILINE) if name.split("/")[0] in MAY_USE]


def sources():
    return sorted(
        path for layer in MAY_USE for path in (CHECKOUT / layer).rglob("*") if path.suffix in (".h", ".c", ".cpp")
    )


def folder_of(path):
    return str(path.parent.relative_to(CHECKOUT))


def is_allowed(user, used, order):
    layer = user.split("/")[0]
    is_in_reach = any(f"{used}/".startswith(f"{allowed}/") for allowed in (layer, *MAY_USE[layer]))
    return is_in_reach and used in order and order.index(used) <= order.index(user)


def test_the_manual_lists_every_folder():
    assert sorted(folders_in_order()) == sorted({folder_of(path) for path in sources()})


def test_includes_point_one_way():
    order = folders_in_order()
    includes = [(path, name) for path in sources() for name in INCLUDE.findall(path.read_text())]
    assert len(includes) > len(sources())
    assert [
        f"{path.relative_to(CHECKOUT)} includes {name}"
        for path, name in includes
        if not is_allowed(folder_of(path), folder_of(CHECKOUT / name), order)
    ] == []


@pytest.mark.parametrize(
    ("user", "used"), [("engine/model", "engine/staging"), ("tiers/store", "codecs/chunk"), ("filter", "tiers/fs")]
)
def test_a_wrong_include_is_seen(user, used):
    order = folders_in_order()
    assert is_allowed(user, user, order)
    assert not is_allowed(user, used, order)


def test_only_the_plugins_know_hdf5():
    users = [path for path in sources() if re.search(r"#include <(hdf5|H5\w+|mpi)\.h>", path.read_text())]
    assert {folder_of(path).split("/")[0] for path in users} == {"filter", "vol"}
