"""A damaged experiment file is refused by its key, or it opens and then survives being revised."""

import re
import tomllib
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import reduce
from operator import getitem
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit
from hypothesis import strategies as st
from support.experiments import HEAD, TABLES, write
from support.fuzzing import fuzz, garbled

import liftwise as lw

EVERY_KEY = (Path(__file__).parents[1] / "experiments" / "samples" / "format-1.toml").read_text("utf-8")
INLINE = HEAD + "versions = [\n  { split = { control = 1, b = 1 } },  # launch\n]\n" + TABLES
TEXTS = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(["", " ", "\0", "a.b", '"\\'])


def places(node, path=()):
    """The path to every table, list and value."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def at(document, path):
    return reduce(getitem, path, document)


SAMPLE = tomllib.loads(EVERY_KEY)
PLACES = st.sampled_from(list(places(SAMPLE)))
KEYS = st.sampled_from(sorted({path[-1] for path in places(SAMPLE) if isinstance(path[-1], str)})) | TEXTS
FAR_EAST = timezone(timedelta(hours=23, minutes=59))
VALUES = st.one_of(
    PLACES.map(lambda path: at(SAMPLE, path)),  # sound, but somewhere else
    st.integers() | st.floats() | st.booleans() | st.just(10**400),
    TEXTS | st.sampled_from(["../", "~nobody/[x", "2026-W10", "session", "ratio", "rot13", "x" * 5000]),
    st.dates() | st.datetimes(timezones=st.sampled_from([None, UTC, FAR_EAST])) | st.just(time(12)),
    st.sampled_from([date.min, date.max, [], [[]], [{}], {}, {"a": {}}, {"kind": []}, {"family": {}}]),
)
REVISIONS = st.fixed_dictionaries(
    {
        "split": st.dictionaries(
            TEXTS.map(str.strip).filter(bool), st.floats(1e-300, 1e17), min_size=2, max_size=3
        ),
        "note": TEXTS,
        "start": st.datetimes(datetime(2026, 5, 1), datetime(2026, 6, 1), timezones=st.timezones()),
    }
)


def refusal(text, revision):
    """Why the file does not open. If it does, a revision changes what it should and nothing else."""
    with TemporaryDirectory() as folder:
        path = write(Path(folder), text)
        try:
            experiment = lw.Experiment.load(path)
        except lw.InputError as error:
            assert str(error).startswith(f"{path}: ")  # noqa: PT017
            return str(error).removeprefix(f"{path}: ")
        before = experiment.definition
        try:
            experiment.revise(**revision)
        except lw.InputError:
            assert text not in (EVERY_KEY, INLINE)
            assert path.read_bytes() == text.encode()
            return None
        reloaded = lw.Experiment.load(path)
        *earlier, added = reloaded.versions
        assert reloaded.definition == experiment.definition
        assert replace(reloaded.definition, versions=earlier) == before
        assert (added.split, added.note) == (revision["split"], revision["note"])
        assert added.start == revision["start"].astimezone(UTC)
        assert reloaded.assign("user-42", version=len(reloaded.versions)) in added.split
        kept = iter(path.read_bytes())
        assert all(byte in kept for byte in text.encode())  # the user's text, in its order
        return None


@fuzz(st.sampled_from([EVERY_KEY, INLINE]), REVISIONS, quick=20, long=100)
def test_a_revision_reads_back(text, revision):
    assert refusal(text, revision) is None


REVISION = {"split": {"control": 1, "b": 3}, "note": "Bolder", "start": datetime(2026, 5, 1, tzinfo=UTC)}


@fuzz(PLACES, st.sampled_from(["set", "add", "move", "delete"]), KEYS, VALUES, quick=60, long=1000)
def test_a_changed_key_is_named_or_harmless(path, change, key, value):
    document = tomllib.loads(EVERY_KEY)
    parent, last = at(document, path[:-1]), path[-1]
    if change in ("move", "delete"):
        value = parent.pop(last)
    if change == "set":
        parent[last] = value
    elif change != "delete" and isinstance(parent, list):
        parent.append(value)
    elif change != "delete":
        parent[key] = value
        path = (*path, key)
    if message := refusal(tomlkit.dumps(document), REVISION):
        keys = "|".join(re.escape(name.removesuffix("s")) for name in path if isinstance(name, str))
        assert re.search(rf"(?<!\w)({keys})s?(?!\w)", message), message


PIECES = [*"[]{}=,.#\"'\n\r\\", '"""', "\r\n", "\ufeff", "[[versions]]\n", "[[versions.phases]]\n"]


@fuzz(garbled(st.sampled_from([EVERY_KEY, INLINE]), PIECES), quick=60, long=1000)
def test_garbled_text_opens_or_is_refused(text):
    refusal(text, REVISION)
