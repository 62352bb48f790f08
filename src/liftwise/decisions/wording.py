"""Arm names inside sentences."""

from collections.abc import Sequence

At = tuple[int, ...]  # where one test lies in a batch; () for a single test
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
