"""Every object of a file, each once, with the links between them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import h5py
from h5py import h5, h5a, h5f, h5l, h5o

from hcompress._archive.file import hdf5
from hcompress._archive.file.dataset import Dataset

GROUP, DATASET, DATATYPE = h5o.TYPE_GROUP, h5o.TYPE_DATASET, h5o.TYPE_NAMED_DATATYPE
_PIECE_BYTES = 1 << 20
_MOST_OPEN_DATASETS = 2048


@dataclass(frozen=True)
class Link:
    name: bytes
    encoding: int
    kind: int
    target: Any  # a node's number, a path, or a file and a path


@dataclass
class Node:
    number: int
    kind: int
    path: bytes  # the first that was found; empty for a datatype that has no link
    header_version: int
    links: list[Link] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.decode(errors="backslashreplace") or "a datatype without a name"

    def path_to(self, link_name: bytes) -> bytes:
        return self.path.rstrip(b"/") + b"/" + link_name


def creation_properties(item: Any) -> Any:
    if isinstance(item, h5py.h5t.TypeID):
        return hdf5.properties("H5Tget_create_plist", item)
    return item.get_create_plist()


def attributes_of(item: Any) -> Iterator[Any]:
    """In the order of their creation if the file knows it, and else as they are stored."""
    names: list[bytes] = []
    count = h5a.get_num_attrs(item)
    if count <= 1:
        yield from (h5a.open(item, index=index) for index in range(count))
        return
    if creation_properties(item).get_attr_creation_order():
        h5a.iterate(item, names.append, index_type=h5.INDEX_CRT_ORDER)
    else:
        h5a.iterate(item, names.append, order=h5.ITER_NATIVE)
    for name in names:
        yield h5a.open(item, name)


class ObjectGraph:
    """Two files of one structure give their objects the same numbers. Other files are not followed.

    With `damage`, an object that cannot be read is passed over and entered there by its path.
    """

    def __init__(self, file: h5py.File, damage: dict[bytes, Exception] | None = None) -> None:
        self.file = file
        self.nodes: list[Node] = []
        self.number_at: dict[int, int] = {}  # by address
        self.metadata_bytes = 0  # without variable-length data
        self._damage = damage
        self._unnamed: dict[int, Any] = {}
        self._kept: dict[int, Dataset] = {}
        self._add(h5o.get_info(file.id, b"/"), b"/")
        for node in self.nodes:  # which grows meanwhile
            if node.kind == GROUP:
                node.links = list(self._links_of(node))

    def dataset(self, node: Node) -> Dataset:
        """Opening one takes as long as compressing a small one, so some stay open."""
        dataset = self._kept.get(node.number) or Dataset(self.file.id, node.path)
        if len(self._kept) < _MOST_OPEN_DATASETS and not (dataset.has_cache or dataset.is_elsewhere):
            self._kept[node.number] = dataset
        return dataset

    def open(self, node: Node) -> Any:
        if node.number in self._kept:
            return self._kept[node.number].id
        return h5o.open(self.file.id, node.path) if node.path else self._unnamed[node.number]

    def datasets(self) -> list[Node]:
        return [node for node in self.nodes if node.kind == DATASET]

    def number_of(self, item: Any) -> int | None:
        return self.number_at.get(h5o.get_info(item).addr)

    @cached_property
    def oldest_format(self) -> int:
        """The oldest that holds its objects. A copy in that format has all the readers that this file has."""
        superblock = self.file.id.get_create_plist().get_version()[0]
        has_newer_headers = superblock == 2 or any(node.header_version > 1 for node in self.nodes)
        return int(h5f.LIBVER_V110 if superblock > 2 else h5f.LIBVER_V18 if has_newer_headers else h5f.LIBVER_EARLIEST)

    @cached_property
    def address_bytes(self) -> int:
        return int(self.file.id.get_create_plist().get_sizes()[0])

    def user_block(self) -> Iterator[bytes]:
        size = self.file.id.get_create_plist().get_userblock()
        for offset in range(0, size, _PIECE_BYTES):
            yield os.pread(self.file.id.get_vfd_handle(), min(size, _PIECE_BYTES), offset)

    def add_unnamed_datatypes(self) -> None:
        """Those that were committed and have no link, but that datasets or attributes use."""
        for node in self.nodes:
            with self._reading(node.path):
                item = self.open(node)
                users = sorted(attributes_of(item), key=lambda attribute: attribute.name)
                for user in users + ([item] if node.kind == DATASET else []):
                    datatype = user.get_type()
                    if datatype.committed() and self.number_of(datatype) is None:
                        self._unnamed[self._add(h5o.get_info(datatype), b"")] = datatype

    @contextlib.contextmanager
    def _reading(self, path: bytes) -> Iterator[None]:
        try:
            yield
        except hdf5.FAILURES as error:
            if self._damage is None:
                raise OSError(f"{path.decode(errors='backslashreplace')} cannot be read: {error}") from error
            self._damage[path] = error

    def _add(self, info: Any, path: bytes) -> int:
        if info.addr not in self.number_at:
            self.number_at[info.addr] = len(self.nodes)
            self.nodes.append(Node(len(self.nodes), info.type, path, info.hdr.version))
            indexes = info.meta_size.obj, info.meta_size.attr
            self.metadata_bytes += info.hdr.space.total + sum(one.index_size + one.heap_size for one in indexes)
        return self.number_at[info.addr]

    def _links_of(self, node: Node) -> Iterator[Link]:
        names: list[bytes] = []
        with self._reading(node.path):
            group = self.open(node)
            tracked = group.get_create_plist().get_link_creation_order()
            group.links.iterate(names.append, idx_type=h5.INDEX_CRT_ORDER if tracked else h5.INDEX_NAME)
        for name in names:
            with self._reading(node.path_to(name)):
                info = group.links.get_info(name)
                target = None  # for a class of link that some program defined for itself
                if info.type == h5l.TYPE_HARD:
                    target = self._add(h5o.get_info(group, name), node.path_to(name))
                elif info.type in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
                    target = group.links.get_val(name)
                yield Link(name, info.cset, info.type, target)
