"""Writes a new file with the objects of another."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from h5py import h5d, h5f, h5g, h5l, h5o, h5p

import hcompress
from hcompress._archive.file import chunk_codec, hdf5
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.elements import Bytes, attribute_values, element_of
from hcompress._archive.file.geometry import Box, Shape
from hcompress._archive.file.object_graph import (
    DATATYPE,
    GROUP,
    Link,
    Node,
    ObjectGraph,
    attributes_of,
    creation_properties,
)
from hcompress._archive.file.references import Cleared, Translator
from hcompress._archive.repack.plan import Plan, properties_for
from hcompress._archive.repack.settings import Settings
from hcompress._archive.runtime.thread_pool import Advance, Job, in_order, naming

_Encoded = tuple[Dataset, int, list[tuple[Shape, bytes]]]


def is_copied_as_stored(dataset: Dataset, plan: Plan) -> bool:
    """Whether its chunks go over without passing through their filters, which may be missing or lossy.

    H5Ocopy would clear references, and give the dataset a private copy of a committed datatype.
    """
    stays = not (plan.chunk or plan.required)
    return bool(stays and dataset.filters and dataset.element.is_plain and not dataset.type.committed())


def _with_group_settings(properties: Any, group: Any) -> Any:
    """A group's own list cannot be reused: it holds the addresses of its links."""
    source = group.get_create_plist()
    properties.set_link_creation_order(source.get_link_creation_order())
    properties.set_attr_creation_order(source.get_attr_creation_order())
    for kind in ("link", "attr"):
        limits = hdf5.numbers(f"H5Pget_{kind}_phase_change", source, count=2)
        hdf5.call(f"H5Pset_{kind}_phase_change", properties, *limits)
    properties.set_obj_track_times(False)
    return properties


def _create_file(source: ObjectGraph, path: Path) -> Any:
    properties = _with_group_settings(source.file.id.get_create_plist(), source.open(source.nodes[0]))
    return h5f.create(os.fsencode(path), h5f.ACC_TRUNC, properties, hdf5.file_access(source.oldest_format))


class _Encoder:
    """Turns blocks of one dataset into its chunks, on any thread."""

    def __init__(self, target: Dataset, plan: Plan, settings: Settings) -> None:
        self._target = target
        self._chunk = target.chunk or ()
        self._bound = plan.bound
        self._settings = settings
        self._cd_values = target.filters[0].values
        with target.fill_value() as fill:
            self._fill = fill.copy()

    def encode(self, box: Box, fetched: chunk_codec.Fetched) -> _Encoded:
        with naming(self._target.name):
            values = fetched.values()
            chunks = [(part.start, self._encode_chunk(values[part.within(box)])) for part in box.cut(self._chunk)]
        return self._target, values.size, chunks

    def _encode_chunk(self, values: Bytes) -> bytes:
        bound = self._bound
        if bound and not self._settings.gzip:
            options = hcompress.options_of(self._cd_values) | bound.options()
            return chunk_codec.encode_bounded(values, self._chunk, self._fill, bound.dtype, **options)
        if not self._settings.gzip:
            return chunk_codec.encode_hcompress(values, self._chunk, self._fill, self._cd_values)
        level = chunk_codec.GZIP_LEVELS[self._settings.priority]
        if bound is None:
            return chunk_codec.encode_gzip(values, self._chunk, self._fill, level)
        return chunk_codec.encode_gzip(values, self._chunk, self._fill, level, bound.dtype, **bound.options())


class _Rebuilder:
    def __init__(self, source: ObjectGraph, plans: Mapping[int, Plan], settings: Settings, file: Any) -> None:
        self._source = source
        self._plans = plans
        self._settings = settings
        self._file = file
        self._datatypes: dict[int, Any] = {}
        self._made = {0}
        self._postponed: list[Node] = []
        self._unlinked_group: Any = None  # a group without a link, for objects that are needed before their own link
        self._waiting: set[int] = set()
        self.references = Translator(source, self._place_of)

    def make_objects(self) -> None:
        """Links are made in their order, which NetCDF takes for that of its variables."""
        for node in self._source.nodes:
            if node.kind == DATATYPE:
                with naming(node.name):
                    original = self._source.open(node)
                    self._datatypes[node.number] = datatype = original.copy()
                    hdf5.call("H5Tcommit_anon", self._file, datatype, creation_properties(original), hdf5.DEFAULT)
                self._postponed.append(node)
        with naming("/"):
            self._copy_attributes_or_defer(self._source.nodes[0])
        for node in self._source.nodes:
            group = self._open(node) if node.links else None
            for link in node.links:
                with naming(node.path_to(link.name).decode(errors="backslashreplace")):
                    self._make_link(group, link)
        for node in self._postponed:
            with naming(node.name):
                self._copy_attributes(node, attributes_of(self._source.open(node)))
        if self._unlinked_group:
            self._unlinked_group.close()

    def _place_of(self, number: int) -> tuple[Any, bytes]:
        """A fill value cannot wait for the object that it refers to, which is then made ahead of its turn."""
        node = self._source.nodes[number]
        if node.kind == DATATYPE:
            return self._datatypes[number], b"."
        if number in self._made:
            return self._file, node.path
        self._unlinked_group = self._unlinked_group or h5g.create(self._file, None)
        name = b"%d" % number
        if number not in self._waiting:
            self._waiting.add(number)
            self._make_object(node, self._unlinked_group, name, None)
        return self._unlinked_group, name

    def _open(self, node: Node) -> Any:
        return self._datatypes[node.number] if node.kind == DATATYPE else h5o.open(self._file, node.path)

    def _type_for(self, datatype: Any) -> Any:
        number = self._source.number_of(datatype) if datatype.committed() else None
        return datatype if number is None else self._datatypes[number]

    def _make_link(self, group: Any, link: Link) -> None:
        properties = h5p.create(h5p.LINK_CREATE)
        properties.set_char_encoding(link.encoding)
        if link.kind == h5l.TYPE_SOFT:
            group.links.create_soft(link.name, link.target, lcpl=properties)
        elif link.kind == h5l.TYPE_EXTERNAL:
            group.links.create_external(link.name, *link.target, lcpl=properties)
        elif link.kind != h5l.TYPE_HARD:
            raise ValueError(f"it is a link of the user-defined class {link.kind}, which only its program can copy")
        elif (node := self._source.nodes[link.target]).kind == DATATYPE or node.number in self._made:
            h5o.link(self._open(node), group, link.name, lcpl=properties)
        else:
            if node.number in self._waiting:
                h5o.link(h5o.open(*self._place_of(node.number)), group, link.name, lcpl=properties)
            else:
                self._make_object(node, group, link.name, properties)
            self._made.add(node.number)
            self._copy_attributes_or_defer(node)

    def _make_object(self, node: Node, group: Any, name: bytes, link_properties: Any) -> None:
        if node.kind == GROUP:
            settings = _with_group_settings(h5p.create(h5p.GROUP_CREATE), self._source.open(node))
            h5g.create(group, name, lcpl=link_properties, gcpl=settings)
        else:
            self._make_dataset(node, group, name, link_properties)

    def _make_dataset(self, node: Node, group: Any, name: bytes, link_properties: Any) -> None:
        dataset, plan = self._source.dataset(node), self._plans[node.number]
        if is_copied_as_stored(dataset, plan):
            options = h5p.create(h5p.OBJECT_COPY)
            options.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
            h5o.copy(self._source.file.id, node.path, group, name, options, link_properties)
        else:
            # The bound is for these values. Whatever is written later, or to a copy, is not to inherit it.
            properties = properties_for(dataset, replace(plan, bound=None), self._settings)
            if dataset.element.has_references and properties.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
                with dataset.fill_value() as fill:
                    self.references.translate(dataset.element, fill)
                    hdf5.call("H5Pset_fill_value", properties, dataset.type, fill)
            h5d.create(group, name, self._type_for(dataset.type), dataset.space, properties, link_properties)

    def _copy_attributes_or_defer(self, node: Node) -> None:
        """At once, a header can still grow in place; but references must wait for their objects."""
        attributes = list(attributes_of(self._source.open(node)))
        if any(element_of(attribute.get_type()).has_references for attribute in attributes):
            self._postponed.append(node)
        else:
            self._copy_attributes(node, attributes)

    def _copy_attributes(self, node: Node, attributes: Iterable[Any]) -> None:
        original, copy = self._source.open(node), self._open(node)
        if comment := hdf5.text("H5Oget_comment", original):
            hdf5.call("H5Oset_comment", copy, comment)
        for attribute in attributes:
            datatype = attribute.get_type()
            properties = hdf5.properties("H5Aget_create_plist", attribute)
            arguments = (attribute.name, self._type_for(datatype), attribute.get_space(), properties, hdf5.DEFAULT)
            new = hdf5.opened("H5Acreate2", copy, *arguments)
            with attribute_values(attribute) as (element, values):
                self.references.translate(element, values)
                if values.size:
                    hdf5.call("H5Awrite", new, datatype, values)

    def write_values(self, advance: Advance) -> None:
        for target, size, chunks in in_order(self._jobs(advance)):
            with naming(target.name):
                for corner, stored in chunks:
                    target.id.write_direct_chunk(corner, stored)
            advance(size)

    def _jobs(self, advance: Advance) -> Iterator[Job[_Encoded]]:
        for node in self._source.datasets():
            with naming(node.name):
                dataset, plan = self._source.dataset(node), self._plans[node.number]
                if not dataset.has_values or is_copied_as_stored(dataset, plan):
                    advance(dataset.raw_bytes)
                    continue
                target = Dataset(self._file, node.path)
                if plan.chunk:
                    encoder = _Encoder(target, plan, self._settings)
                    for box in dataset.blocks(plan.unit(dataset)):
                        work = functools.partial(encoder.encode, box, chunk_codec.fetch(dataset, box))
                        yield box.size * dataset.element.size, work
                    continue
                for box in dataset.blocks():
                    with dataset.read(box) as values:
                        self.references.translate(dataset.element, values)
                        target.write(box, values)
                    advance(values.size)


def _copy_user_block(source: ObjectGraph, path: Path) -> None:
    with path.open("r+b") as file:
        for piece in source.user_block():
            file.write(piece)


def rebuild(
    source: ObjectGraph, path: Path, plans: Mapping[int, Plan], settings: Settings, advance: Advance
) -> Cleared:
    """After an error the file stays open: closing could crash."""
    file = _create_file(source, path)
    rebuilder = _Rebuilder(source, plans, settings, file)
    rebuilder.make_objects()
    rebuilder.write_values(advance)
    h5f.flush(file)
    file.close()
    _copy_user_block(source, path)
    return rebuilder.references.cleared
