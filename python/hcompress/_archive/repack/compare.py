"""Checks that a repacked file holds what its source does."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from h5py import h5a, h5d, h5s
from numpy.typing import NDArray

from hcompress._archive.file import chunk_codec, hdf5
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.elements import Bytes, Element, attribute_values, digest, element_of
from hcompress._archive.file.geometry import Box
from hcompress._archive.file.object_graph import (
    DATASET,
    DATATYPE,
    GROUP,
    Node,
    ObjectGraph,
    attributes_of,
    creation_properties,
)
from hcompress._archive.file.references import meaning_in
from hcompress._archive.repack.plan import Plan
from hcompress._archive.repack.rebuild import is_copied_as_stored
from hcompress._archive.runtime.thread_pool import Advance, Job, in_order, naming

_Compared = tuple[int, int, float]  # the node's number, the bytes, and the largest error


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the copy differs in its {what}")


def _digest(graph: ObjectGraph, element: Element, values: Bytes) -> bytes:
    return digest(element, values, functools.partial(meaning_in, graph))


def _type_facts(graph: ObjectGraph, datatype: Any, element: Element) -> object:
    return datatype.copy(), element, graph.number_of(datatype) if datatype.committed() else None


def _space_facts(space: Any) -> object:
    return space.get_simple_extent_type(), space.shape, space.get_simple_extent_dims(True)


def _attribute_facts(graph: ObjectGraph, attribute: Any) -> object:
    with attribute_values(attribute) as (element, values):
        contents = _digest(graph, element, values)
    datatype, space = _type_facts(graph, attribute.get_type(), element), _space_facts(attribute.get_space())
    return datatype, space, h5a.get_info(attribute).cset, contents


def _virtual_facts(dataset: Dataset) -> object:
    """Without the present extent, which may depend on the files that can be found."""
    properties = dataset.properties
    return [
        (
            hdf5.text("H5Pget_virtual_filename", properties, index),
            hdf5.text("H5Pget_virtual_dsetname", properties, index),
            hdf5.selection_of(properties.get_virtual_vspace(index)),
            hdf5.selection_of(properties.get_virtual_srcspace(index)),
        )
        for index in range(properties.get_virtual_count())
    ]


def _dataset_facts(graph: ObjectGraph, dataset: Dataset, plan: Plan) -> dict[str, object]:
    properties = dataset.properties
    with dataset.fill_value() as fill:
        facts: dict[str, object] = {
            "fill value": (properties.fill_value_defined(), _digest(graph, dataset.element, fill))
        }
    facts["datatype"] = _type_facts(graph, dataset.type, dataset.element)
    facts["external files"] = list(map(properties.get_external, range(properties.get_external_count())))
    facts["shape"] = _space_facts(dataset.space)
    if dataset.layout == h5d.VIRTUAL:
        facts["sources"] = _virtual_facts(dataset)
        if h5s.UNLIMITED in (limits := dataset.space.get_simple_extent_dims(True)):
            facts["shape"] = limits
    facts["written parts"] = dataset.has_values, dataset.is_sparse and dataset.chunk_count
    if not plan.chunk:
        facts["layout"] = dataset.layout
    if is_copied_as_stored(dataset, plan):
        facts["filters"] = dataset.chunk, [item[:3] for item in dataset.filters]
    return facts


def _facts(graph: ObjectGraph, node: Node, plans: Mapping[int, Plan]) -> dict[str, object]:
    item = graph.open(node)
    ordered = creation_properties(item).get_attr_creation_order()
    attributes = {attribute.name: _attribute_facts(graph, attribute) for attribute in attributes_of(item)}
    facts: dict[str, object] = {
        "kind": node.kind,
        "links": node.links,
        "comment": hdf5.text("H5Oget_comment", item),
        "list of attributes": (bool(ordered and attributes), list(attributes) if ordered else sorted(attributes)),
    }
    facts |= {f"attribute {name.decode(errors='backslashreplace')}": value for name, value in attributes.items()}
    if node.kind == GROUP:
        facts["order of links"] = item.get_create_plist().get_link_creation_order()
    elif node.kind == DATATYPE:
        facts["datatype"] = _type_facts(graph, item, element_of(item))
    elif node.kind == DATASET:
        facts |= _dataset_facts(graph, graph.dataset(node), plans[node.number])
    return facts


def _as_words(values: Bytes) -> NDArray[Any]:
    """NumPy compares fewer and wider numbers faster."""
    return values.view(f"u{math.gcd(values.shape[-1], 8)}")


def _compare_block(node: Node, plan: Plan, source: chunk_codec.Fetched, result: chunk_codec.Fetched) -> _Compared:
    with naming(node.name):
        values, error = source.values(), 0.0
        for box, copy in result.pieces():
            original = values[box.within(source.box)]
            if plan.bound:
                error = max(error, plan.bound.largest_error(original, copy))
            else:
                _require(np.array_equal(_as_words(original), _as_words(copy)), f"values in the block at {box.start}")
        return node.number, values.size, error


def _compare_stored(dataset: Dataset, copy: Dataset) -> None:
    for corner in dataset.corners():
        _require(dataset.id.read_direct_chunk(corner) == copy.id.read_direct_chunk(corner), f"chunk at {corner}")


def _jobs(
    source: ObjectGraph, result: ObjectGraph, plans: Mapping[int, Plan], advance: Advance
) -> Iterator[Job[_Compared]]:
    for node in source.datasets():
        with naming(node.name):
            plan = plans[node.number]
            dataset, copy = source.dataset(node), result.dataset(node)
            if is_copied_as_stored(dataset, plan):
                _compare_stored(dataset, copy)
                advance(dataset.raw_bytes)
            elif plan.chunk:
                for index, box in enumerate(dataset.blocks(plan.unit(dataset))):
                    fetched = chunk_codec.fetch(dataset, box), chunk_codec.fetch(copy, box)
                    if index == 0 and fetched[1].chunks:
                        copy.read_plain(Box(box.start, (1,) * len(box.start)))  # HDF5's own reader must accept it too
                    work = functools.partial(_compare_block, node, plan, *fetched)
                    yield 2 * box.size * dataset.element.size, work
            else:
                for box in dataset.blocks():
                    with dataset.read(box) as original, copy.read(box) as values:
                        same = _digest(source, dataset.element, original) == _digest(result, copy.element, values)
                    _require(same, f"values in the block at {box.start}")
                    advance(original.size)


def _compare_objects(source: ObjectGraph, result: ObjectGraph, plans: Mapping[int, Plan]) -> Iterator[None]:
    for node, copy in zip(source.nodes, result.nodes, strict=False):
        with naming(node.name):
            found = _facts(result, copy, plans) if copy.kind == node.kind else {}
            for what, expected in _facts(source, node, plans).items():
                _require(found.get(what) == expected, what)
        yield
    _require(len(source.nodes) == len(result.nodes), "number of objects")


def compare(source: ObjectGraph, result: ObjectGraph, plans: Mapping[int, Plan], advance: Advance) -> dict[int, float]:
    """Raises at the first difference. Returns the largest error of each dataset that was compressed."""
    blocks = itertools.zip_longest(source.user_block(), result.user_block())
    _require(all(original == copy for original, copy in blocks), "user block")
    errors: dict[int, float] = {}
    for number, size, error in in_order(_jobs(source, result, plans, advance), _compare_objects(source, result, plans)):
        errors[number] = max(error, errors.get(number, 0.0))
        advance(size)
    return errors
