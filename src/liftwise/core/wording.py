"""What sentences about a test are made from."""

from collections.abc import Callable, Iterable, Sequence

from liftwise.core.checks import Check

At = tuple[int, ...]  # where one test lies in a batch; () for a single test
Teller = Callable[[At], Check | None]  # words one check for one test; None where it does not apply
MOST_LISTED = 6


def quoted(name: str) -> str:
    return f'"{name}"'


def joined(words: Sequence[str]) -> str:
    """As in "a, b and c", cut short where there are many."""
    if len(words) > MOST_LISTED:
        words = [*words[: MOST_LISTED - 1], f"{len(words) - MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def listed(names: Sequence[str]) -> str:
    return joined([quoted(name) for name in names])


def named(arms: Sequence[str], chosen: Iterable[object]) -> str:
    """The arms at which `chosen` is true; empty if there are none."""
    return listed([arm for arm, is_chosen in zip(arms, chosen, strict=True) if is_chosen])


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
