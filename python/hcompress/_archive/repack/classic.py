"""From NetCDF-3 to NetCDF-4."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

import hcompress
from hcompress._archive.file import netcdf
from hcompress._archive.file.dataset import BLOCK_BYTES
from hcompress._archive.file.geometry import Box, Shape, cell_count, grown, spread
from hcompress._archive.repack.chunking import new_chunk
from hcompress._archive.repack.repack import DatasetResult, Outcome, as_it_is, repack
from hcompress._archive.repack.settings import Settings
from hcompress._archive.runtime.atomic_write import sync
from hcompress._archive.runtime.thread_pool import Advance, Show, byte_counter

_NETCDF4, _CLASSIC_MODEL = 0x1000, 0x100
_LAST_CLASSIC_TYPE = 6
_CHUNKED = 0


class UnconvertibleError(OSError):
    """NetCDF-4 cannot hold the file as it is."""


def _path_of(variable: netcdf.Variable) -> str:
    return "/" + variable.name.decode(errors="backslashreplace")


def _why_it_stays(variable: netcdf.Variable, settings: Settings) -> str | None:
    if not variable.shape:
        return "it is a scalar"
    if variable.raw_bytes < max(1, settings.min_size):
        return "it is tiny"
    return "it is excluded" if settings.excludes([_path_of(variable)]) else None


def _chunk_of(variable: netcdf.Variable, settings: Settings) -> Shape:
    return new_chunk(tuple(max(1, length) for length in variable.shape), variable.dtype.itemsize, settings.chunk_size)


def _put_attributes(target: netcdf.File, variable: int, attributes: tuple[netcdf.Attribute, ...]) -> None:
    for one in attributes:
        try:
            netcdf.call("nc_put_att", target.number, variable, one.name, one.type, one.values.size, one.content)
        except OSError as error:
            raise OSError(f"the attribute {one.name.decode(errors='backslashreplace')}: {error}") from error


def _define(header: netcdf.Header, target: netcdf.File, settings: Settings, cd_values: Shape | None) -> None:
    for number, (name, length) in enumerate(header.dimensions):
        netcdf.answer("nc_def_dim", target.number, name, 0 if number == header.record_dimension else length)
    _put_attributes(target, netcdf.GLOBAL, header.attributes)
    for variable in header.variables:
        axes = np.array(variable.dimensions, np.intc)
        number = netcdf.answer("nc_def_var", target.number, variable.name, variable.type, axes.size, axes)
        is_compressed = not _why_it_stays(variable, settings)
        if is_compressed or header.record_dimension in variable.dimensions:
            netcdf.call(
                "nc_def_var_chunking", target.number, number, _CHUNKED, netcdf.sizes(_chunk_of(variable, settings))
            )
        if is_compressed and cd_values:
            netcdf.call(
                "nc_def_var_filter",
                target.number,
                number,
                hcompress.FILTER_ID,
                len(cd_values),
                np.array(cd_values, np.uintc),
            )
        _put_attributes(target, number, variable.attributes)


@contextlib.contextmanager
def _created(header: netcdf.Header, path: Path, settings: Settings, cd_values: Shape | None) -> Iterator[netcdf.File]:
    types = [one.type for one in header.all_attributes] + [one.type for one in header.variables]
    is_classic = max(types, default=0) <= _LAST_CLASSIC_TYPE and all(length < 2**31 for _, length in header.dimensions)
    with netcdf.opened(path, "nc_create", _NETCDF4 | _CLASSIC_MODEL * is_classic) as target:
        try:
            _define(header, target, settings, cd_values)
        except OSError as error:
            netcdf.call("nc_abort", target.number)
            raise UnconvertibleError(f"NetCDF-4 refuses {error}") from error
        netcdf.call("nc_enddef", target.number)
        yield target


def _blocks(variable: netcdf.Variable, settings: Settings) -> Iterator[Box]:
    if not variable.raw_bytes or not variable.shape:
        return iter([variable.whole] * bool(variable.raw_bytes))
    return variable.whole.cut(
        grown(_chunk_of(variable, settings), variable.shape, BLOCK_BYTES // variable.dtype.itemsize)
    )


def _convert(source: netcdf.File, path: Path, settings: Settings, advance: Advance) -> None:
    """Without loss, and verified."""
    header = source.header
    with _created(header, path, settings, hcompress.Filter(settings.priority).filter_options) as target:
        for variable in header.variables:
            for box in _blocks(variable, settings):
                target.write(variable, box, values := source.read(variable, box))
                advance(values.nbytes)
    with netcdf.opened(path) as copy:
        is_alike = copy.header == header
        for variable in header.variables * is_alike:
            for box in _blocks(variable, settings):
                values, copied = (
                    file.read(variable, box).view(f"u{variable.dtype.itemsize}") for file in (source, copy)
                )
                if not np.array_equal(values, copied):
                    raise OSError(f"{_path_of(variable)}: the copy differs in its values in the block at {box.start}")
                advance(values.nbytes)
    if not is_alike:
        raise UnconvertibleError("NetCDF-4 would change its dimensions or attributes")


def _results(header: netcdf.Header, path: Path, settings: Settings) -> Iterator[DatasetResult]:
    with h5py.File(path, "r") as file:
        for variable in header.variables:
            # NetCDF renames a variable that has a dimension's name and is not its coordinate.
            renamed = b"_nc4_non_coord_" + variable.name
            stored = h5py.h5d.open(
                file.id, renamed if file.id.links.exists(renamed) else variable.name
            ).get_storage_size()
            reason = _why_it_stays(variable, settings)
            chunks = None if reason else list(_chunk_of(variable, settings))
            yield DatasetResult(_path_of(variable), variable.raw_bytes, variable.raw_bytes, stored, chunks, reason)


def converted_beside(temporary: Path) -> Path:
    """A second draft, which the caller of `repack_classic` removes."""
    return temporary.with_name(f"{temporary.name}.converted")


def repack_classic(path: Path, temporary: Path, output: Path, settings: Settings, show: Show) -> Outcome:
    """As `repack`. What the filter cannot do by itself is a repack of the converted file."""
    try:
        with netcdf.opened_classic(path) as source:
            advance = byte_counter(2 * path.stat().st_size, show)
            if settings.gzip or settings.bound_patterns:
                (converted := converted_beside(temporary)).touch(0o600)
                _convert(source, converted, replace(settings, priority="fast"), advance)
                with h5py.File(converted, "r") as file:
                    outcome = repack(file, temporary, output, replace(settings, always=True, keep_chunks=True), show)
                for result in outcome.datasets:
                    result.stored_before = result.raw_bytes
            else:
                _convert(source, temporary, settings, advance)
                outcome = Outcome(list(_results(source.header, temporary, settings)))
    except UnconvertibleError as error:
        return as_it_is(path, temporary, output, Outcome([], notes=[f"it stays NetCDF-3: {error}"]))
    if temporary.stat().st_size >= path.stat().st_size and not settings.always:
        return as_it_is(path, temporary, output, outcome)
    sync(temporary)
    return outcome


@contextlib.contextmanager
def sample_of(path: Path, settings: Settings, share: float) -> Iterator[h5py.File]:
    """The file as it would be converted, but with no filter, and with only that share of each variable's chunks."""
    with tempfile.TemporaryDirectory(prefix="hcompress-") as folder:
        sample = Path(folder, "sample.nc")
        with netcdf.opened_classic(path) as source, _created(source.header, sample, settings, None) as target:
            for variable in source.header.variables:
                if variable.raw_bytes and variable.shape and share:
                    chunk = _chunk_of(variable, settings)
                    total = cell_count(variable.shape, chunk)
                    wanted = spread(total, math.ceil(share * total))
                    for index, box in enumerate(variable.whole.cut(chunk)):
                        if index in wanted:
                            target.write(variable, box, source.read(variable, box))
        with h5py.File(sample, "r+") as file:
            for variable in source.header.variables:
                # NetCDF extends a variable only as far as it is written.
                if source.header.record_dimension in variable.dimensions and (dataset := file.get(variable.name)):
                    dataset.resize(variable.shape)
        with h5py.File(sample, "r") as file:
            yield file
