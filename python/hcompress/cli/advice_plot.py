"""The picture for `hcompress advise --plot`."""

import importlib.util
from pathlib import Path

import numpy as np

from hcompress._archive.advise.advice import Prediction, Site
from hcompress._archive.advise.models import Codec
from hcompress._archive.advise.sampling import UNCOMPRESSED
from hcompress.cli.files import require_writable
from hcompress.cli.output import size_text

_FORMATS = (".png", ".svg", ".pdf")


def check(path: Path) -> None:
    """Before the measuring. The suffix also keeps `--plot data.h5` from drawing over the data."""
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"--plot takes a name that ends in {', '.join(_FORMATS)}, not {path}")
    require_writable(path)
    if importlib.util.find_spec("matplotlib") is None:
        raise OSError("--plot needs matplotlib, which is not installed")


def draw(predictions: list[Prediction], site: Site, path: Path) -> None:
    from matplotlib.figure import Figure  # optional, and slow to import

    figure = Figure(figsize=(12, 4), layout="constrained")
    sizes, writes, reads = figure.subplots(1, 3)
    names = [prediction.name for prediction in predictions]
    colours = ["black", "darkgrey", "tab:orange", "tab:brown", "tab:green", "tab:blue", "tab:purple"]
    bars = sizes.barh(names, [100 * p.bytes / predictions[0].bytes for p in predictions], color=colours)
    sizes.bar_label(bars, [size_text(prediction.bytes) for prediction in predictions], padding=3)
    sizes.set(title="Size", xlabel="% of the present size")
    sizes.margins(x=0.25)
    sizes.invert_yaxis()
    for axes, title, seconds, given in (
        (writes, "Writing", Codec.write_seconds, min(site.bandwidth, site.network)),
        (reads, "Reading", Codec.read_seconds, min(site.read_bandwidth, site.network)),
    ):
        bandwidths = np.geomspace(min(1e7, given / 2), max(1e10 * site.cores, given * 2), 100)
        for prediction, colour in zip(predictions, colours, strict=True):
            codec = Codec(prediction.ratio, prediction.compress_speed, prediction.decompress_speed).on(site.cores)
            gains = [1 / bandwidth / seconds(codec, 1, bandwidth) for bandwidth in bandwidths]
            style = "--" if prediction.name == UNCOMPRESSED else "-"
            axes.semilogx(bandwidths / 1e6, gains, style, color=colour, label=prediction.name)
        axes.axvline(given / 1e6, color="tab:red", linestyle=":", label="your storage")
        axes.set(title=title, xlabel="Bandwidth of the storage (MB/s)", ylabel="Times as fast as uncompressed", ylim=0)
    reads.legend(fontsize="small")
    figure.savefig(path, dpi=120)
