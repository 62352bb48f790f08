"""The form in which any layer reports what it verified or assumed."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "warn", "fail"]


@dataclass(frozen=True, eq=False)
class Check(dict[str, str]):
    """One health check or stated assumption. A failed check makes the verdict `invalid`.

    It is its own JSON record too: `check["status"]` is `check.status`.
    """

    name: str
    status: Status
    message: str

    def __post_init__(self) -> None:
        self.update(vars(self))
