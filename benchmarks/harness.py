"""Timing shared by the benchmarks. Every figure is a ratio to a peer measured in the same run."""

import compileall
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
LIFTWISE = str(Path(sys.executable).with_name("liftwise"))
# Each peer gets an environment of its own, since their pins clash.
PEERS = {
    "bayesian-testing": ["bayesian-testing==0.10.0"],
    "gbstats": ["gbstats==0.8.0"],
    "tea-tasting": ["tea-tasting==1.14.0", "polars", "pyarrow"],
}


def fresh_rng():
    """Inputs that nobody has tuned to. Set LIFTWISE_SEED to repeat a run."""
    seed = int(os.environ.setdefault("LIFTWISE_SEED", str(secrets.randbelow(10**6))))
    return np.random.default_rng(seed)


def public_data():
    return Path(os.environ.get("LIFTWISE_DATA", ROOT.parent / "shared" / "data"))


def seconds(work, budget=1.0):
    """The best time of `work()`, over at least three runs and `budget` seconds."""
    times = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


# A child's peak memory starts from its parent's, so a small process stands between us and the command.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def process(*command, runs=5):
    """The best wall time in seconds and the peak memory in MB of a whole process."""
    _precompile()
    measure = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    times, peaks = zip(*(map(float, _output(measure).split()) for _ in range(runs)), strict=True)
    return min(times), max(peaks)


@cache
def _precompile():
    import liftwise

    for folder in {Path(liftwise.__file__).parent, Path(np.__file__).parents[1]}:
        compileall.compile_dir(folder, quiet=2, workers=0)


@cache
def peer_python(name):
    """The interpreter of a peer's environment, which is made on first use."""
    folder = Path(tempfile.gettempdir()) / "liftwise-peers" / name
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists() or installed.read_text() != str(PEERS[name]):
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
        installed.write_text(str(PEERS[name]))
    return str(python)


def ask_peer(name, job):
    """Send `job` as JSON to benchmarks/peers/NAME.py, in that peer's environment, and return its answer."""
    script = Path(__file__).with_name("peers") / f"{name.replace('-', '_')}_job.py"
    return json.loads(_output([peer_python(name), script], json.dumps(job)))


def _output(command, stdin=""):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def heading(title):
    print(f"\n### {title}\n")
    print("| work | liftwise | against | theirs | ratio | target | notes |")
    print("|---|---|---|---|---|---|---|", flush=True)


def report(work, ours, peer, theirs, *, faster=None, within=None, notes=""):
    """One row. The target is to be `faster` times faster than the peer, or `within` times its time."""
    target = ""
    if faster is not None:
        target = f"{faster:,}× faster" + ("" if theirs / ours >= faster else ", **missed**")
    if within is not None:
        target = f"within {within:g}×" + ("" if ours / theirs <= within else ", **missed**")
    speedup = theirs / ours
    ratio = f"{speedup:,.{0 if speedup > 20 else 1}f}× faster"
    if within is not None or speedup < 1:
        ratio = f"{ours / theirs:.2f}× the time"
    cells = [work, _duration(ours), peer, _duration(theirs), ratio, target, notes]
    print(f"| {' | '.join(cells)} |", flush=True)


def _duration(value):
    scale, unit = (1e6, "µs") if value < 1e-3 else (1e3, "ms") if value < 1 else (1, "s")
    return f"{value * scale:,.{0 if value * scale >= 100 else 1 if value * scale >= 10 else 2}f} {unit}"
