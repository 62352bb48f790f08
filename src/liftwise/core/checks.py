"""The form in which any layer reports what it verified or assumed."""

from dataclasses import dataclass
from typing import Literal, Self

from liftwise.core.messages import Message, Option, sentence

Status = Literal["pass", "warn", "fail"]


@dataclass(frozen=True, eq=False)
class Check(dict[str, str]):
    """One health check or stated assumption. A failed check makes the verdict `invalid`.

    It is its own JSON record too: `check["status"]` is `check.status`.
    """

    name: str
    status: Status
    message: str
    cause: str = ""  # of a failure, as a clause that the verdict's reason can quote
    metric: str | None = None  # if only one is concerned. Unless it decides or guards, a failure only warns

    def __post_init__(self) -> None:
        self.update(name=self.name, status=self.status, message=self.message)

    @classmethod
    def failure(cls, name: str, cause: str, *cure: str | Option, metric: str | None = None) -> Self:
        """`cause` is a clause with its full stop."""
        return cls(name, "fail", Message(sentence(cause), *([" ", *cure] if cure else [])), cause, metric)
