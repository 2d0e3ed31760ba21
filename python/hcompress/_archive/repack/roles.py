"""Variables that others depend on being exact."""

import posixpath

import h5py

from hcompress._archive.file.object_graph import ObjectGraph
from hcompress._conventions import FLAG_ATTRIBUTES, words

COORDINATE, FLAG, MEASURE = "a coordinate", "a flag", "a cell measure"

# Attributes by which CF and NeXus name the coordinates of a variable.
_NAMING_ATTRIBUTES = ("coordinates", "bounds", "climatology", "formula_terms", "node_coordinates", "axes")
_COORDINATE_NAMES = ("time", "lat", "latitude", "lon", "longitude")
_COORDINATE_WORDS = {
    "CLASS": {"dimension_scale"},
    "standard_name": {"time", "latitude", "longitude", "grid_latitude", "grid_longitude"}
    | {"projection_x_coordinate", "projection_y_coordinate"},
    "units": {
        f"degree{plural}{direction}" for plural in ("", "s") for direction in ("_north", "_east", "_n", "_e", "n", "e")
    },
}
# A file of CMIP's has these alone, and the variables that name them are in other files.
_MEASURE_NAMES = {"cell_area", "cell_volume", "ocean_volume", "cell_thickness"}


def roles_of(graph: ObjectGraph) -> dict[int, str]:
    """By the object's number. Dimension scales, and what other variables name as such, count as coordinates."""
    roles: dict[int, str] = {}
    coordinates: set[str] = set()
    measures: set[str] = set()
    for node in graph.nodes:
        if not node.path:
            continue
        attributes = graph.file[node.path].attrs
        present = set(attributes)
        said = {name: words(attributes, name) for name in present & {*_NAMING_ATTRIBUTES, *_COORDINATE_WORDS}}
        coordinates.update(posixpath.basename(word) for name in _NAMING_ATTRIBUTES for word in said.get(name, ()))
        if "cell_measures" in present:
            measures.update(map(posixpath.basename, words(attributes, "cell_measures")[1::2]))
        marks = (word.lower() in marks for name, marks in _COORDINATE_WORDS.items() for word in said.get(name, ()))
        if any(marks) or "axis" in present:
            roles[node.number] = COORDINATE
        elif present.intersection(FLAG_ATTRIBUTES):
            roles[node.number] = FLAG
        elif _MEASURE_NAMES.intersection(said.get("standard_name", ())):
            roles[node.number] = MEASURE
    # In any group: CF also searches a variable's ancestors and their other children.
    for link in (link for node in graph.nodes for link in node.links if link.kind == h5py.h5l.TYPE_HARD):
        name = link.name.decode(errors="replace")
        if name in coordinates or name.lower() in _COORDINATE_NAMES:
            roles[link.target] = COORDINATE
        elif name in measures:
            roles.setdefault(link.target, MEASURE)
    return roles
