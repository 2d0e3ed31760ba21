"""Makes every storage operation of each story go wrong in turn, and fails if a file is the worse for it.

./run exec python tests/faults/sweep.py [--stories NAME...] [--faults NAME...] [--stride N] [--at N]

A state is what is on the disks and what was acknowledged. Each is recovered as it is, and with the tiers wiped. The
shares are of the states that read right with no recovery step and only the filter: ours, and then plain HDF5's.
They are compared only when every point is run.
"""

import argparse
import concurrent.futures
import shutil
import sys
import tempfile
from pathlib import Path

from crashes import FAULTS
from recovery import Harm
from stories import STORIES
from tally import Sample, shortfalls, sweep

HEADINGS = ("Story", "States", "Lost", "Wrong", "Torn", "Other", "Kills", "All crashes", "Failed calls", "Recovered")


def _sweep(story, sample):
    directory = Path(tempfile.mkdtemp(dir="/dev/shm", prefix="hcompress-sweep-"))
    try:
        return sweep(story, directory, sample)
    finally:
        if sample.at and story.settings is not None:
            print(f"The files of the last state are in {directory}.", file=sys.stderr)
        else:
            shutil.rmtree(directory)


def _parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stories", nargs="+", choices=STORIES, default=STORIES, metavar="NAME")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS, metavar="NAME", help=", ".join(FAULTS))
    parser.add_argument("--stride", type=int, default=1, help="check one state in so many")
    parser.add_argument("--seed", type=int, default=0, help="for the choice of those")
    parser.add_argument("--at", type=int, help="only this point, which threads can shift; the files are kept")
    parser.add_argument("--only-damaged", action="store_true", help="recover only what does not read right as it is")
    parser.add_argument("--jobs", type=int, default=2)
    return parser.parse_args()


def _print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _report(name, ours, plain, sample):
    """Gives whether the story has failed."""
    failures = list(ours.failures)
    if plain and sample.stride == 1 and not sample.at:
        failures += shortfalls(STORIES[name], ours, plain)
    for failure in failures:
        print(f"--stories '{name}' {failure}", file=sys.stderr)
    shares = [
        f"{getattr(ours, share)} / {getattr(plain, share, '-')}"
        for share in ("kills", "crashes", "failed_calls", "recovered")
    ]
    _print_row(name, ours.states, *(ours.harms[harm] for harm in Harm), *shares)
    return bool(failures)


def main():
    arguments = _parse()
    sample = Sample(tuple(arguments.faults), arguments.stride, arguments.seed, arguments.at, arguments.only_damaged)
    stories = {name: STORIES[name] for name in arguments.stories}
    _print_row(*HEADINGS)
    _print_row(*["---"] * len(HEADINGS))
    with concurrent.futures.ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = {}
        for story in stories.values():
            for one in (story, story.plain) if story.commands else (story,):
                if one not in jobs:
                    jobs[one] = pool.submit(_sweep, one, sample)
        failed = [
            _report(name, jobs[story].result(), story.commands and jobs[story.plain].result(), sample)
            for name, story in stories.items()
        ]
    return int(any(failed))


if __name__ == "__main__":
    sys.exit(main())
