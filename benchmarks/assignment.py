"""Assignment against a bare SHA-256 of the same key."""

import hashlib
from datetime import UTC, datetime

from harness import fresh_rng, heading, report, seconds

import liftwise as lw

CALLS = 2_000


def main():
    study = lw.Study(lw.Exposures("exposures.csv", unit="id", arm="arm", time="at"), [lw.Binary("bought")])
    ramp = [lw.Phase({"control": 50, "b": 50}, start=datetime(2026, 3, 8, tzinfo=UTC))]
    experiment = lw.Experiment(
        "checkout", study, versions=[lw.Version({"control": 90, "b": 10}, phases=ramp)]
    )
    numbers = fresh_rng().integers(10**9, size=CALLS)
    few = numbers.tolist()
    texts, seen = [f"user-{n}" for n in few], datetime(2026, 3, 5, tzinfo=UTC)
    keys = [f"checkout\n1\n{text}".encode() for text in texts]

    bare = seconds(lambda: [hashlib.sha256(key).digest() for key in keys]) / CALLS
    heading("Assignment")
    for work, run in [
        ("one text id", lambda: [experiment.assign(text) for text in texts]),
        ("one integer id", lambda: [experiment.assign(n) for n in few]),
        ("one id with `first_seen`", lambda: [experiment.assign(text, seen) for text in texts]),
        ("each id in an array", lambda: experiment.assign(numbers)),
    ]:
        report(work, seconds(run) / CALLS, "`hashlib.sha256(key).digest()`", bare, within=3)


if __name__ == "__main__":
    main()
