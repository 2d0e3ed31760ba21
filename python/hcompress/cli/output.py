"""Tables and quantities for people."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from hcompress._library import call_for_text


def printable(text: str) -> str:
    """File names need not be UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def print_error(command: str, path: object, problem: object) -> None:
    """Names the file, unless the problem does."""
    place = "" if str(path) in str(problem) else f"{path}: "
    print(printable(f"hcompress {command}: {place}{problem}"), file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar(name: str, done: int, size: int, total: int) -> Iterator[Callable[[float], None]]:
    """On a terminal only. The caller tells it the share that is done of one part of the total, `size` large."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console  # slow to import
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    # Without a thread of its own, since the caller forks.
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stderr=False
    ) as bar:
        task = bar.add_task(printable(name), total=max(1, total), completed=done)
        yield lambda share: bar.update(task, completed=done + share * size, refresh=True)


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with ">" is that of a column of numbers."""
    from rich import box  # slow to import
    from rich.console import Console
    from rich.table import Column, Table

    columns = [
        Column(header.lstrip(">"), justify="right" if header[0] == ">" else "left", overflow="fold")
        for header in headers
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # whole rows, for grep
    console.print(printable(title), style="bold")
    console.print(table)
    console.print()


def size_text(size: float) -> str:
    return call_for_text("hcompress_format_size", ctypes.c_double(size))


def speed_text(speed: float) -> str:
    return f"{speed / 1e9:,.2f} GB/s" if speed >= 999.5e6 else f"{speed / 1e6:.3g} MB/s"


def duration_text(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def bound_text(abs_error: float | None, significant_bits: int | None) -> str:
    parts = {f"abs_error {abs_error}": abs_error, f"significant_bits {significant_bits}": significant_bits}
    return ", ".join(text for text, value in parts.items() if value is not None)


def shares_text(amounts: Mapping[str, int], most: int = 3) -> str:
    """The largest amounts, as in "lorenzo+ans 75%, none+lz4 25%"."""
    total = sum(amounts.values()) or 1
    ranked = sorted(amounts, key=lambda name: -amounts[name])
    parts = [f"{name} {amounts[name] / total:.0%}" for name in ranked[:most]]
    return ", ".join(parts + ([f"{len(ranked) - most} more"] if len(ranked) > most else []))
