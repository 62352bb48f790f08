"""Adding a version or a phase, to an experiment and to the text of its file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import tomlkit

from liftwise.core.errors import InputError
from liftwise.core.wording import listed, quoted
from liftwise.experiments.decision import Decision
from liftwise.experiments.definition import Definition
from liftwise.experiments.file import parse_toml
from liftwise.experiments.versions import Phase, Version, stamp


def next_split(
    versions: Sequence[Version], split: Mapping[str, float] | Sequence[str] | None, control: str | None
) -> Mapping[str, float]:
    """A new version's split. The control stays first, in whatever order the arms were given."""
    if split is None:
        if not versions:
            raise InputError("this is the first version, so give its split.")
        split = versions[-1].split
    if not isinstance(split, Mapping):
        arms = [split] if isinstance(split, str) else list(split)
        if len(set(arms)) < len(arms):
            raise InputError(f"an arm is named twice among {listed(arms)}.")
        split = dict.fromkeys(arms, 1)
    if control is not None and control not in split:
        raise InputError(f"the control is {quoted(control)}, but the arms are {listed(list(split))}.")
    control = control or (versions[-1].arms[0] if versions else None)
    return {arm: split[arm] for arm in sorted(split, key=lambda arm: arm != control)}


def require_undecided(definition: Definition) -> None:
    if definition.decision:
        raise InputError(
            f"{quoted(definition.name)} was decided on {definition.decision.at:%Y-%m-%d}. "
            "To reopen it, delete [decision] from its file."
        )


def with_entry(definition: Definition, entry: Version | Phase) -> Definition:
    require_undecided(definition)
    versions = list(definition.versions)
    if isinstance(entry, Version):
        versions.append(entry)
    else:
        versions[-1] = replace(versions[-1], phases=(*versions[-1].phases, entry))
    return replace(definition, versions=versions)


def append(text: str, entry: Version | Phase) -> str:
    """`text` with `entry` as its last version, or the last phase of that, and all else as it was."""
    given = {name: getattr(entry, name, None) for name in ("start", "split", "stickiness", "content", "note")}
    lines = _lines(given)
    heading = "versions" if isinstance(entry, Version) else "versions.phases"
    # TOML lets a later [[heading]] extend its list from anywhere, so the user's text need not be touched.
    longer = _followed(text, f"[[{heading}]]", *lines)
    with suppress(InputError):
        parse_toml(longer)
        return longer

    # The list was written inline, between square brackets.
    body = text.removeprefix("\ufeff")
    document: Any = tomlkit.parse(body)
    item = f"{{ {', '.join(lines)} }}"
    if isinstance(entry, Version):
        document["versions"].append(tomlkit.value(item))
    elif "phases" in document["versions"][-1]:
        document["versions"][-1]["phases"].append(tomlkit.value(item))
    else:
        document["versions"][-1]["phases"] = tomlkit.value(f"[{item}]")
    return text.removesuffix(body) + tomlkit.dumps(document)


def with_decision(text: str, decision: Decision) -> str:
    return _followed(text, "[decision]", *_lines(vars(decision)))


def _followed(text: str, *lines: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = [""] * (2 - text.endswith("\n") - text.endswith(2 * newline))
    return text + newline.join([*gap, *lines, ""])


def _lines(values: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {_toml(value)}" for name, value in values.items() if value]


def _toml(value: Any) -> str:
    if value is True:
        return "true"
    if isinstance(value, date):
        return stamp(value)
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{tomlkit.key(key).as_string()} = {_toml(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    return tomlkit.string(value).as_string()
