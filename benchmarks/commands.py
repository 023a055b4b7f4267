"""Whole commands, once compiled: wall time and peak memory. It needs a POSIX system and Dask."""

import subprocess
import sys
import tempfile
from pathlib import Path

from distributed import LocalCluster

from tutee.published.catalogue import CATALOGUE

EXAMPLE = Path(__file__).parents[1] / "examples" / "committee.toml"
MODEL = (
    "[committee]\nQ = [[0.2, 0], [0, 0.1]]\nR = [[0.1], [0]]\nlearning_rate = 1\n[run]\nseed = 1\n"
)
LINEAR = (
    '[plasticity]\nnetwork = "linear"\nteacher = [10, 5]\n'
    "students = [[10, 5], [20, 10], [40, 20]]\n"
    "rule = { gamma1 = 0.05, gamma2 = 1, gamma3 = 0.05 }\n[run]\ncycles = 200\nreplicas = 4\n"
)
FINITE = "alpha = { stop = 5, count = 11 }\nn_inputs = 50\nreplicas = 32\n"
SMALL = 'alpha = [0, 0.1]\nn_inputs = 10\nreplicas = 4\ntheory = "limit"\n'
HEAVY = 'alpha = [0, 100]\nn_inputs = 1000\nreplicas = 512\ntheory = "none"\n'


# A child inherits its parent's peak memory, so a small process starts the command.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*arguments, repeats=1):
    """Return the best seconds, and that run's peak megabytes."""
    command = [sys.executable, "-c", WATCHER, sys.executable, "-m", "tutee", *map(str, arguments)]
    seconds, peak = min(
        tuple(map(float, subprocess.check_output(command).split())) for _ in range(repeats)
    )
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def run(text, *options, repeats=1):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "experiment.toml")).write_text(text, encoding="utf-8")
        return measure("run", file, "--out", folder, *options, repeats=repeats)


def rates(count):
    return f"[sweep]\nlearning_rate = {{ start = 0.1, stop = 1, count = {count} }}\n"


def start_up():
    print("tutee --help: {:.2f} s, {:.0f} MB (target 0.3 s)".format(*measure("--help", repeats=3)))
    for name, text in (("committee", MODEL + FINITE), ("plasticity", LINEAR)):
        print(
            "a small {} run: {:.1f} s, {:.0f} MB (target 3 s)".format(name, *run(text, repeats=4))
        )
    example = run(EXAMPLE.read_text(encoding="utf-8"), repeats=2)
    print("examples/committee.toml: {:.1f} s, {:.0f} MB".format(*example))


def sweeps():
    few, many = (run(MODEL + SMALL + rates(count))[0] for count in (2, 1002))
    print(f"a sweep of small points: {many - few:.1f} ms each, their own work included (target 20)")
    seconds = []
    for workers in (1, 2):
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=workers, **options) as cluster:
            address = "--scheduler", cluster.scheduler_address
            run(MODEL + SMALL + rates(8), *address)  # the workers import and load their code
            seconds.append(run(MODEL + HEAVY + rates(128), *address)[0])
    print(
        f"a heavy sweep: two Dask workers are {seconds[0] / seconds[1]:.2f} times one (target 1.7)"
    )
    for replicas in (1e5, 1e6):
        settings = f"alpha = {{ stop = 20, count = 21 }}\nn_inputs = 100\nreplicas = {replicas}\n"
        cost = run(MODEL + settings + "reduce = true")
        print("{:.0e} reduced replicas: {:.1f} s, {:.0f} MB".format(replicas, *cost))


def published():
    for name in (name for name in CATALOGUE if not name.startswith("raman")):
        with tempfile.TemporaryDirectory() as folder:
            cost = measure("reproduce", name, "--out", folder, repeats=2)
        print("{}: {:.1f} s, {:.0f} MB (target 20 s)".format(name, *cost))


def main():
    start_up()
    sweeps()
    published()
