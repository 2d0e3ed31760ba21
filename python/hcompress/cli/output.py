"""Tables and quantities for people."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with ">" is that of a column of numbers."""
    columns = [
        Column(header.lstrip(">"), justify="right" if header[0] == ">" else "left", overflow="fold")
        for header in headers
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # whole rows, for grep
    console.print(title, style="bold")
    console.print(table)
    console.print()


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def shares_text(amounts: Mapping[str, int], most: int = 3) -> str:
    """The largest amounts, as in "lorenzo+ans 75%, none+lz4 25%"."""
    total = sum(amounts.values()) or 1
    ranked = sorted(amounts, key=lambda name: -amounts[name])
    parts = [f"{name} {amounts[name] / total:.0%}" for name in ranked[:most]]
    return ", ".join(parts + ([f"{len(ranked) - most} more"] if len(ranked) > most else []))
