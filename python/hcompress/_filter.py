"""The filter, for h5py."""

import ctypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import h5py

from hcompress._library import PLUGIN_PATH, c_options, call, call_for_json, declare

FILTER_ID = 51267
BOUNDS = ("abs_error", "significant_bits")
_MOST_CD_VALUES = 20

_plugin = ctypes.CDLL(str(Path(PLUGIN_PATH) / "libhcompress_filter.so"))
plugin_info = declare("H5PLget_plugin_info", ctypes.c_void_p, source=_plugin)


class Filter(h5py.filters.FilterRefBase):  # type: ignore[misc]
    """Arguments for h5py's create_dataset, as `**Filter()` or `compression=Filter()`.

    priority: "balanced", "fast" or "archive".
    weights: what matters, instead of a priority: {"compress": 0.3, "decompress": 0.3, "ratio": 0.4}.
    bandwidth: of the storage, such as "100MB/s".
    codec, transform: pin what is otherwise chosen for each chunk; codecs() and transforms() list the names.
    abs_error: lets each float be off by this much.
    significant_bits: lets each float keep only this many bits after its leading one.
    fill_value: up to three numbers that stay exact under those two, as NaN and the dataset's own fill value do.
    valid_range: two limits, which no value is rounded across.

    A bad option raises ValueError.
    """

    filter_id = FILTER_ID
    filter_name = "hcompress"

    def __init__(
        self,
        priority: str = "balanced",
        *,
        weights: Mapping[str, float] | str | None = None,
        bandwidth: float | str | None = None,
        codec: str | None = None,
        transform: str | None = None,
        abs_error: float | None = None,
        significant_bits: int | None = None,
        fill_value: float | Sequence[float] | None = None,
        valid_range: Sequence[float] | None = None,
    ) -> None:
        options = {
            "priority": priority,
            "weights": weights,
            "bandwidth": bandwidth,
            "codec": codec,
            "transform": transform,
            "abs_error": abs_error,
            "significant_bits": significant_bits,
            "fill_value": fill_value,
            "valid_range": valid_range,
        }
        values = (ctypes.c_uint * _MOST_CD_VALUES)()
        count = ctypes.c_size_t()
        with c_options(options) as handle:
            call("hcompress_cd_values", handle, values, ctypes.byref(count), source=_plugin)
        self.filter_options = tuple(values[: count.value])


def lossless(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in (*BOUNDS, "fill_value", "valid_range")}


@overload
def options_of(source: Sequence[int]) -> dict[str, Any]: ...
@overload
def options_of(source: h5py.Dataset) -> dict[str, Any] | None: ...
def options_of(source: h5py.Dataset | Sequence[int]) -> dict[str, Any] | None:
    """The arguments of Filter that a dataset, or the filter's cd_values, record: its error bound among them.

    None for a dataset without the filter.
    """
    if isinstance(source, h5py.Dataset):
        properties = source.id.get_create_plist()
        filters = map(properties.get_filter, range(properties.get_nfilters()))
        return next((options_of(values) for number, _, values, _ in filters if number == FILTER_ID), None)
    cd_values = (ctypes.c_uint * len(source))(*source)
    return dict(call_for_json("hcompress_describe_cd_values", cd_values, len(source), source=_plugin))
