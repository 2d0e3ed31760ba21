"""A node or a Redis server is lost in the middle of a job. HCOMPRESS_LONG_TESTS makes it 144 points."""

import os
import random
import re
import shlex
from contextlib import ExitStack

import pytest
from cluster_nodes import THREE_NODES
from connector_support import odd_file_system, run
from redis_server import RedisServer

POINTS = 18 if "HCOMPRESS_LONG_TESTS" in os.environ else 1
NODES = ("node1", "node2", "node3")
REGIONS = 8
# Each is a step that ends with a flush: datasets, and the version that they get. See ../faults/workload.c.
STEPS = ({0: 1, 1: 1}, {2: 2}, {0: 3, 3: 3}, {4: 4})


def commands():
    lines = ["create"]
    for step in STEPS:
        lines += [f"write {dataset} 0 {REGIONS} {version}" for dataset, version in step.items()]
        lines += ["sleep 20", "close" if step is STEPS[-1] else "flush"]
    return lines


def play(cluster, path, options, **odd):
    """Gives the number of steps that were acknowledged, and the job's errors."""
    variables = [f"{name}={value}" for name, value in (odd_file_system("fatal", path.parent) | odd).items()]
    launcher = ["mpirun", "--bind-to", "none", "--host", THREE_NODES, "--prtemca", "odls_base_sigkill_timeout", "0"]
    job = ["hcompress", "run", "--", *launcher, "env", *variables, "fault_workload", str(path), "mpi", *options]
    script = shlex.join(["printf", "%s\\n", *commands()]) + " | " + shlex.join(job)
    result = cluster.on("login", "sh", "-c", script, check=False)
    answers = re.findall(r"^(ok|failed)$", result.stdout, re.MULTILINE)
    assert "failed" not in answers, result.stderr
    return sum(line in ("flush", "close") for line in commands()[: len(answers)]), result.stderr


def require_acknowledged(path, acknowledged):
    """With the filter alone. What was overwritten since may be old or new."""
    wanted = {dataset: version for step in STEPS[:acknowledged] for dataset, version in step.items()}
    script = shlex.join(["printf", "%s\\n", "look", *(f"read {dataset}" for dataset in wanted)])
    answers = run(["sh", "-c", f"{script} | fault_workload {shlex.quote(str(path))}"]).stdout.splitlines()[2:]
    for (dataset, version), answer in zip(wanted.items(), answers, strict=True):
        allowed = {str(step[dataset]) for step in STEPS if step.get(dataset, 0) >= version}
        assert set() < set(answer.replace("-", " ").split()) <= allowed, (
            f"dataset {dataset} after {acknowledged} steps: {answer}"
        )


@pytest.mark.parametrize("victim", [*NODES, "server"])
@pytest.mark.parametrize(("drain", "options"), [("manual", []), ("background", ["independent"])])
def test_nothing_acknowledged_is_lost(cluster, hdf5_1, tmp_path, victim, drain, options):
    hdf5_1.program("fault_workload")
    rank = NODES.index(victim) if victim in NODES else 1
    with ExitStack() as stack:
        server = None if victim in NODES else stack.enter_context(RedisServer())
        servers = [{"name": "kv", "url": server.url, "capacity": "64MiB", "shared": True}] if server else []
        cluster.configure(*servers, drain=drain, replicas=2)

        def lose_at(point):
            path = tmp_path / f"{point}.h5"
            odd = {"ODD_RANK": rank, "ODD_AT": point, "ODD_VICTIM": server.process.pid if server else 0}
            acknowledged, errors = play(cluster, path, options, **odd)
            if server:
                assert acknowledged == len(STEPS), errors
                assert point or drain != "manual" or server.keys()
                server.kill()
            else:
                cluster.lose(victim)
            survivors = [node for node in NODES if node != victim]
            drains = [cluster.on(node, "hcompress", "drain", path, check=False) for node in survivors]
            if acknowledged:
                assert drains[-1].returncode == 0, f"point {point}: {drains}"
                require_acknowledged(path, acknowledged)
            if server:
                server.start()
            else:  # which alone can tell that the files that it left beside the destination are unused
                cluster.on(victim, "hcompress", "drain", path, check=bool(acknowledged))
            for node in survivors * (not acknowledged):
                cluster.on(node, "hcompress", "drain", "--discard", path)
            return errors

        steps = int(re.search(r"steps: (\d+)", lose_at(0))[1])
        for point in random.Random(victim + drain).sample(range(1, steps + 1), POINTS):
            lose_at(point)
