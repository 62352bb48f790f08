"""Run every benchmark, or those named: python benchmarks/run.py [totals rows ...]"""

import os
import platform
import subprocess
import sys
from pathlib import Path

from harness import fresh_rng

HERE = Path(__file__).parent


def main(names):
    fresh_rng()
    print(
        f"Seed {os.environ['LIFTWISE_SEED']}; Python {platform.python_version()}; {os.cpu_count()} cores.",
        flush=True,
    )
    topics = sorted(path.stem for path in HERE.glob("*.py") if path.stem not in ("harness", "run"))
    for name in names or topics:
        # A process each, so that one benchmark's memory and threads do not touch the next.
        subprocess.run([sys.executable, HERE / f"{name}.py"], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
