"""Each command as a whole process, against importing the libraries that it cannot do without."""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import LIFTWISE, ROOT, ask_peer, fresh_rng, heading, process, report

NUMBERS = "numpy, scipy.special"
ROWS = f"{NUMBERS}, duckdb, sqlglot"
FILE = "numpy, pydantic, tomlkit"
TESTS = 5_000


def start_up(folder):
    runpy.run_path(ROOT / "examples" / "generate.py")["generate"](folder)
    rows, experiment = folder / "users.csv", folder / "checkout.toml"
    for work, words, libraries in [
        ("--help", [], "cyclopts, rich.console"),
        ("plan", ["--baseline", "0.04", "--lift", "0.05"], NUMBERS),
        ("simulate", ["--baseline", "0.04", "--lift", "0.2"], NUMBERS),
        ("analyze", [rows, "--arm", "variant", "--binary", "purchased"], ROWS),
        ("analyze", [experiment], f"{ROWS}, pydantic, tomlkit"),
        ("allocate", [experiment], f"{ROWS}, pydantic, tomlkit"),
        ("history", [experiment], FILE),
        ("revise", [experiment, "--note", "again"], FILE),
    ]:
        ours, memory = process(LIFTWISE, work, *words)
        imports, _ = process(sys.executable, "-c", f"import {libraries}")
        on = "".join(f" {word.name}" for word in words if isinstance(word, Path))
        report(f"`liftwise {work}{on}`", ours, f"`import {libraries}`", imports, notes=f"{memory:.0f} MB")


def many_tests(folder, rng):
    """Every test names its arms differently, as headline tests do."""
    test = np.repeat(np.arange(TESTS), rng.integers(2, 8, TESTS))
    units = rng.integers(2_000, 8_000, TESTS)[test]
    table = pd.DataFrame(
        {"test": test, "arm": np.arange(len(test)), "units": units, "clicks": rng.binomial(units, 0.02)}
    )
    table.to_csv(path := folder / "tests.csv", index=False)
    sample = [arms[["units", "clicks"]].to_numpy().tolist() for _, arms in table.groupby("test")][::10]
    theirs = 10 * ask_peer("bayesian-testing", {"kind": "binary", "tests": sample})["seconds"]
    words = ["analyze", path, "--test", "test", "--arm", "arm", "--count", "units", "--binary", "clicks"]
    for output in [], ["--json"]:
        ours, memory = process(LIFTWISE, *words, *output, runs=3)
        notes = f"{memory:.0f} MB; every field and verdict; they were timed on one test in 10"
        work = f"`liftwise {' '.join(['analyze --test', *output])}`, {TESTS:,} tests"
        report(work, ours, "bayesian-testing", theirs, notes=notes)


def main():
    heading("Commands, as whole processes")
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        many_tests(Path(folder), fresh_rng())


if __name__ == "__main__":
    main()
