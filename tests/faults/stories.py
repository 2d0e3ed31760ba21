"""What the sweep plays: workloads, which are commands of workload.c, and the settings that they run under."""

from dataclasses import dataclass, field, replace

MODES = ("close", "background", "manual")

# Whole chunks and halves, of old and new datasets. Versions 1 and 4 compress equally well, and the others do not.
FIRST = ("create", "write 0 0 8 1", "write 1 0 5 1", "flush")
SECOND = ("write 0 2 4 2", "write 1 1 6 2", "write 2 0 2 2", "flush")
THIRD = ("write 0 0 3 4", "write 2 0 8 4", "close")
WHOLE = FIRST + SECOND + THIRD
AGAIN = ("open", "write 0 1 4 5", "delete 1", "write 3 0 8 6", "close")

ATTRIBUTES = (
    *("create", "write 0 0 2 1", "attribute 0 1", "flush"),
    *("attribute 0 2", "attribute 1 2", "clutter 9", "flush"),  # the group's index splits
    *("attribute 1 3", "flush", "attribute 0 4", "attribute 2 4", "write 0 1 2 4", "close"),
)
DELETION = (
    *FIRST,
    "delete 0",
    "write 2 0 8 4",
    "flush",
    "write 3 0 6 7",
    "delete 1",
    "flush",
    "write 4 0 4 8",
    "close",
)
# The first run leaves holes, and the second fills them, makes more and ends with chunks to move into those.
HOLES = ("create", "write 0 0 8 2", "write 1 0 8 1", "flush", "write 0 0 2 3", "write 2 0 2 3", "close")
SECOND_RUN = ("open", "write 1 0 2 6", "flush", "write 0 2 6 9", "write 1 2 6 9", "close")


def _appends(datasets, rows):
    steps = ((*(f"append {dataset} {row} {row + 1}" for dataset in datasets), "flush") for row in rows)
    return tuple(command for step in steps for command in step)


@dataclass(frozen=True)
class Story:
    """The faults strike during `commands`, or without any during `hcompress drain`."""

    commands: tuple = ()
    options: tuple = ()
    settings: dict | None = field(default_factory=dict, hash=False)  # None: plain HDF5
    before: tuple = ()  # for an earlier program, which is killed unless it closes the file
    drain_before: str = "close"
    ranks: int = 0
    calls_fail: bool = True

    @property
    def drain(self):
        return (self.settings or {}).get("drain", "close")

    @property
    def plain(self):
        """The same workload with plain HDF5, which syncs after each flush."""
        before = (*self.before, "close") if self.before[-1:] not in ((), ("close",)) else self.before
        return replace(self, options=(*self.options, "sync"), settings=None, before=before, drain_before="close")


def _in_parallel(commands, *options, **settings):
    # Parallel HDF5 can hang when a call fails on one rank.
    return Story(commands, options, settings, ranks=2, calls_fail=False)


def _after_manual(before, commands=(), *options, drain="manual"):
    return Story(commands, options, {"drain": drain}, before, "manual")


def _moving_down(**settings):
    """The fastest tier is crowded, the program pauses, and then it writes into the room that the move has freed."""
    settings |= {"drain": "manual", "codec": "none", "capacities": ("400KiB", "64MiB", "64MiB")}
    return Story((*FIRST, "sleep 500", "write 2 0 4 2", "flush", "close"), settings=settings, calls_fail=False)


STORIES = {
    "chunked": Story(WHOLE),
    "contiguous": Story(WHOLE, ("contiguous",)),
    "latest format": Story(WHOLE, ("latest",)),
    "deflate": Story(WHOLE, ("gzip",)),
    "attributes": Story(ATTRIBUTES),
    "deletion": Story(DELETION),
    # It goes on from late in the first chunk into the second.
    "appends": Story(("create", "define 0", *_appends([0], range(10, 21)), "close")),
    # The library flushes when the definitions end, whether it is asked to or not.
    "netCDF": Story(("create", "define 0", "define 1", "flush", *_appends([0, 1], range(6)), "close"), ("netcdf",)),
    "second run": Story(SECOND_RUN, before=HOLES),
    "filter removed": Story(("create", "define 0", *_appends([0], range(2)), "close"), ("row-chunks",)),
    "no flush": Story((*FIRST[:-1], "close")),
    "sync at close": Story(WHOLE, settings={"sync": "close"}),
    "background": Story(WHOLE, settings={"drain": "background"}),
    "manual": Story(WHOLE, settings={"drain": "manual"}),
    "deflate, background": Story(WHOLE, ("gzip",), {"drain": "background"}),
    "format gzip": Story(WHOLE, ("contiguous",), {"format": "gzip"}),
    "default tiers": Story(WHOLE, ("gzip",), {"tiers": None}),
    "equal sizes": Story(WHOLE, settings={"drain": "background", "codec": "none"}),
    "full tiers": Story(WHOLE, settings={"drain": "manual", "capacities": ("96KiB", "96KiB")}),
    "two replicas": Story(WHOLE, settings={"drain": "manual", "replicas": 2}),
    "moving down": _moving_down(),
    "moving down, two replicas": _moving_down(replicas=2),
    "hcompress drain": _after_manual(WHOLE),
    "hcompress drain after a kill": _after_manual(WHOLE[:-1], (), "latest"),
    **{f"recovery at open, {mode}": _after_manual(FIRST + SECOND, AGAIN, "latest", drain=mode) for mode in MODES},
    "MPI": _in_parallel(WHOLE),
    "MPI, contiguous": _in_parallel(WHOLE, "contiguous"),
    "MPI, deflate": _in_parallel(WHOLE, "gzip"),
    "MPI, deletion": _in_parallel(DELETION),
    "MPI, background": _in_parallel(WHOLE, drain="background"),
}
