"""The picture for `hcompress compare --plot`."""

import math
from collections.abc import Iterable
from pathlib import Path

from hcompress._archive.compare.differences import DIFFERENT, Difference
from hcompress.cli.output import printable

_MOST_PANELS, _COLUMNS = 12, 3


class Panels:
    """The variables that break their bounds, and then those with the lowest PSNR."""

    def __init__(self) -> None:
        self._worst: list[tuple[str, Difference]] = []

    def add(self, file: str, variables: Iterable[Difference]) -> None:
        self._worst += [(f"{file}: {one.name}", one) for one in variables if one.picture is not None]
        self._worst.sort(key=lambda panel: (panel[1].verdict != DIFFERENT, panel[1].psnr or -math.inf))
        del self._worst[_MOST_PANELS:]

    def draw(self, path: Path) -> bool:
        if not self._worst:
            return False
        from matplotlib.figure import Figure  # optional, and slow to import

        columns = min(_COLUMNS, len(self._worst))
        rows = math.ceil(len(self._worst) / columns)
        figure = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
        for number, (title, one) in enumerate(self._worst, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.set_title(printable(title), fontsize="medium", parse_math=False)
            assert one.picture is not None
            if len(one.picture) == 1:
                axes.plot(one.picture[0])
                continue
            limit = one.largest_error
            image = axes.imshow(one.picture, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
            axes.set(facecolor="grey", xticks=[], yticks=[])
            figure.colorbar(image, label="B - A")
        figure.savefig(path, dpi=110)
        return True
