"""How well the engine chooses: regret, prediction, recovery, overhead, and the HCompress paper's figures 5 and 6."""

import argparse
import functools
import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from arrays import MIB, chunk_shape, chunks_of, load_arrays, load_fields, numeric

import hcompress
from hcompress._buffers import c_array
from hcompress.cli.output import print_table, shares_text

BANDWIDTHS = (10e6, 100e6, 1000e6)
PASSES = 3
DESTINATION = 25e6
# Name, share of the raw data, bytes a second. RAM is not slowed: its figure is for the paper's cost alone.
REFERENCE = (("ram", 0.2, 4e9), ("nvme", 0.3, 400e6), ("burst buffer", 0.5, 100e6))


def cost(row, bandwidth):
    """Seconds to write once and read once, which is what `balanced` minimises."""
    return row["compress"] + row["decompress"] + 2 * row["stored"] / bandwidth


def cost_per_byte(rows, bandwidth):
    return sum(cost(row, bandwidth) for row in rows) / sum(row["raw"] for row in rows)


def keep_least_times(rows, repeated):
    # A very slow candidate may stop after its first chunk in one pass alone.
    for row, again in zip(rows, repeated, strict=False):
        if row.get("candidate") == again.get("candidate"):
            row |= {key: min(row[key], again[key]) for key in ("compress", "decompress")}


def chosen(rows):
    counts = Counter()
    for row in rows:
        counts[row["candidate"]] += row["raw"]
    return counts


def r_squared(rows):
    rows = [row for row in rows if "predicted_ratio" in row and row.get("candidate") != "constant+none"]
    real = np.log([row["raw"] / row["stored"] for row in rows])
    return 1 - np.mean((real - np.log([row["predicted_ratio"] for row in rows])) ** 2) / real.var()


class Bench:
    def __init__(self, arrays, scratch):
        self.arrays, self.scratch = arrays, scratch
        self.chunks = {name: list(self._write_chunks(name)) for name in arrays}

    def _write_chunks(self, name):
        for i, chunk in enumerate(chunks_of(self.arrays[name], chunk_shape(self.arrays[name]))):
            path = self.scratch / f"{name}.{i}"
            path.write_bytes(chunk.tobytes())
            yield {
                "path": str(path),
                "type": c_array(chunk)[1].type.decode(),
                "shape": chunk.shape,
                "raw": chunk.nbytes,
            }

    def measure(self, what, arrays=None, **job):
        text = json.dumps({"measure": what, "arrays": arrays or self.chunks, **job})
        environment = os.environ | {"HCOMPRESS_THREADS": "1"}
        return json.loads(
            subprocess.run(
                ["engine_bench"], input=text, env=environment, stdout=subprocess.PIPE, text=True, check=True
            ).stdout
        )

    @functools.cached_property
    def table(self):
        """Passes minutes apart, since a machine's speed drifts by more than a regret. The first one's choices count."""
        table, *later = (self.measure("table", bandwidths=BANDWIDTHS) for _ in range(PASSES))
        for other in later:
            for name, measured in table.items():
                for key, rows in measured["pinned"].items():
                    keep_least_times(rows, other[name]["pinned"][key])
                for rows, repeated in zip(measured["engine"], other[name]["engine"], strict=True):
                    keep_least_times(rows, repeated)
        return table

    def regret(self):
        """Each array starts from the built-in model, which was trained on synthetic data alone."""
        rows, regrets = [], []
        for name, measured in self.table.items():
            rows.append([name])
            regrets.append([])
            for bandwidth, engine in zip(BANDWIDTHS, measured["engine"], strict=True):
                least, best = min((cost_per_byte(pinned, bandwidth), key) for key, pinned in measured["pinned"].items())
                regrets[-1].append(cost_per_byte(engine, bandwidth) / least - 1)
                pick = chosen(engine).most_common(1)[0][0]
                rows[-1] += [f"{regrets[-1][-1]:+.1%}", pick if pick == best else f"{pick} ({best})"]
        for label, values in (("mean (target 5%)", np.mean(regrets, 0)), ("worst (target 25%)", np.max(regrets, 0))):
            rows.append([label, *(cell for value in values for cell in (f"{value:+.1%}", ""))])
        headers = [cell for bandwidth in BANDWIDTHS for cell in (f">{bandwidth / 1e6:g} MB/s", "Choice (best)")]
        print_table(
            "Regret: the cost of the engine's choice over that of the best pinned candidate", ["Array", *headers], rows
        )

    def prediction(self):
        everything = [row for array in self.table.values() for rows in array["pinned"].values() for row in rows]
        rows = [["every candidate, built-in model", f"{r_squared(everything):.3f}", ""]]
        for label, learns in (("before", False), ("with", True)):
            passes = [
                row for bandwidth in BANDWIDTHS for row in self.measure("pass", learns=learns, bandwidth=bandwidth)
            ]
            later = [row for row in passes if not row["first"]]
            rows.append(
                [f"the chosen candidate, {label} feedback", f"{r_squared(passes):.3f}", f"{r_squared(later):.3f}"]
            )
        print_table(
            "Prediction of log ratio for chunks not yet seen (target 0.95 with feedback)",
            ["R squared of", ">All chunks", ">After an array's first"],
            rows,
        )

    def recovery(self):
        """Recovered means that every later choice costs within 5% of what the unharmed model settles on."""
        labels = {"slow": "the best codec is 10 times slower", "fast": "a rival codec is 10 times faster"}
        excesses = {kind: [] for kind in labels}
        for name, runs in self.measure("recovery").items():
            costs = {key: cost(rows[0], 100e6) for key, rows in self.table[name]["pinned"].items()}
            for kind in labels if runs else ():
                settled = np.median([costs[key] for key in runs["right"][100:]])
                excess = np.array([costs[key] for key in runs[kind]]) / settled - 1
                if excess[0] > 0.05:
                    excesses[kind].append(excess)
        rows = []
        for kind, misled in excesses.items():
            if misled:
                took = np.array([np.flatnonzero(excess > 0.05)[-1] + 1 for excess in misled])
                worst = [f"{max(excess[at] for excess in misled):+.0%}" for at in (0, -1)]
                rows.append([labels[kind], str(len(took)), str(sum(took < 200)), f"{np.median(took):.0f}", *worst])
        print_table(
            "Recovery from a wrong model within 200 chunks, at 100 MB/s",
            ["The model believes", ">Arrays misled", ">Recovered", ">Median chunks", ">Worst at first", ">At last"],
            rows,
        )

    def analyzer(self):
        random = np.random.default_rng(0)
        draws = {
            "uniform": lambda: random.uniform(size=20_000),
            "normal": lambda: random.normal(size=20_000),
            "exponential": lambda: random.exponential(size=20_000),
            "gamma": lambda: random.gamma(random.uniform(1.5, 12), size=20_000),
        }
        rows = []
        for name, draw in draws.items():
            samples = (
                (draw() * random.uniform(50, 5000)).astype(random.choice(["f4", "f8", "i4"])) for _ in range(500)
            )
            rows.append([name, f"{np.mean([hcompress.analyze(one)['distribution'] == name for one in samples]):.1%}"])
        arrays = numeric(self.arrays).values()
        found = [(hcompress.analyze(array.tobytes())["type"], array.dtype.str.lstrip("<|")) for array in arrays]
        right = sum(got.replace("u", "i") == real.replace("u", "i") for got, real in found)
        rows.append(["type of a real array's bare bytes, sign aside", f"{right} of {len(found)}"])
        print_table("Named correctly (target for the distributions: 95%)", ["What", ">Share"], rows)

    def overhead(self):
        large = {name: [c for c in chunks if c["raw"] > 0.75 * MIB] for name, chunks in self.chunks.items()}
        rows = []
        for bandwidth in BANDWIDTHS:
            config = {
                "tiers": [{"path": str(self.scratch / "ram"), "capacity": "32MiB"}],
                "destination": {"bandwidth": bandwidth},
            }
            report = self.measure("stage", large, config=json.dumps(config), hold=False, count=1000)
            total = report["staging_seconds"]
            parts = [report[f"{part}_seconds"] for part in ("analysis", "placement", "feedback")]
            rows.append(
                [
                    f"{bandwidth / 1e6:g} MB/s",
                    f"{total:.2f}",
                    *(f"{part / total:.1%}" for part in (*parts, sum(parts[1:]))),
                ]
            )
        print_table(
            "Shares of 1,000 writes of about 1 MiB into RAM (targets: analysis 10%, placement and feedback 2%)",
            ["Destination", ">ms a write", ">Analysis", ">Placement", ">Feedback", ">Both"],
            rows,
        )

    def tiers(self):
        places = [(name, bandwidth) for name, _, bandwidth in REFERENCE] + [("destination", DESTINATION)]
        print_table(
            "With the paper's own cost, each tier alone (its figure 6)",
            ["Tier", ">MB/s", "Transform+codec"],
            (
                [name, f"{speed / 1e6:g}", shares_text(chosen(self.measure("pass", learns=True, bandwidth=speed)))]
                for name, speed in places
            ),
        )
        rows = sorted([self._engine_on_reference(), *self._pinned_on_reference()])
        print_table(
            "With our cost, all arrays through the reference hierarchy and read back (figure 5); the 8 quickest",
            ["Candidate", ">Ratio", ">Processor s", ">I/O s", ">Total s"],
            (
                [name, f"{ratio:.2f}", f"{processor:.2f}", f"{total - processor:.2f}", f"{total:.2f}"]
                for total, processor, ratio, name in rows[:8]
            ),
        )

    @property
    def raw(self):
        return sum(array.nbytes for array in self.arrays.values())

    def _total(self, name, processor, stored_by_tier):
        """I/O is bytes over the reference bandwidths, in and out of each tier and then of the destination."""
        stored = sum(stored_by_tier)
        in_tiers = sum(size / speed for size, (_, _, speed) in zip(stored_by_tier, REFERENCE, strict=False))
        return processor + 2 * in_tiers + 2 * stored / DESTINATION, processor, self.raw / stored, name

    def _engine_on_reference(self):
        tiers = [
            {"path": str(self.scratch / name), "capacity": int(share * self.raw), "bandwidth": speed}
            for name, share, speed in REFERENCE
        ]
        report = self.measure(
            "stage", config=json.dumps({"tiers": tiers, "destination": {"bandwidth": DESTINATION}}), hold=True
        )
        processor = sum(
            report[f"{part}_seconds"] for part in ("analysis", "placement", "encoding", "feedback", "decoding")
        )
        return self._total("the engine's choice", processor, [tier["stored_bytes"] for tier in report["tiers"]])

    def _pinned_on_reference(self):
        """These get their analysis free."""
        for candidate in set.intersection(*(set(array["pinned"]) for array in self.table.values())):
            processor = stored = 0
            for name, array in self.table.items():
                rows = array["pinned"][candidate]
                scale = self.arrays[name].nbytes / sum(row["raw"] for row in rows)
                processor += scale * sum(row["compress"] + row["decompress"] for row in rows)
                stored += scale * sum(row["stored"] for row in rows)
            limits = [*np.cumsum([share * self.raw for _, share, _ in REFERENCE]), np.inf]
            yield self._total(candidate, processor, np.diff(np.minimum(limits, stored), prepend=0))


def main():
    parts = ["regret", "prediction", "recovery", "analyzer", "overhead", "tiers"]
    parser = argparse.ArgumentParser(prog="./run bench engine", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--data", type=Path, help="a folder of HDF5 files, instead of the corpus")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        bench = Bench(load_arrays(arguments.data) | load_fields(arguments.data), Path(scratch))
        for part in arguments.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
