"""What a team did about an experiment, which need not be what the verdict said."""

from dataclasses import dataclass
from datetime import date, datetime

from liftwise.core.errors import InputError
from liftwise.experiments.versions import require_text


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Either the arm to `ship`, or `keep_control`."""

    at: datetime | date
    ship: str | None = None
    keep_control: bool = False
    note: str = ""
    as_of: datetime | date | None = None  # the moment of the data that it rested on, if before `at`

    def __post_init__(self) -> None:
        if bool(self.ship) == bool(self.keep_control):
            raise InputError("say either which arm to ship, or that the control is kept.")
        require_text(arm=self.ship or "", note=self.note)

    @property
    def action(self) -> str:
        return "ship" if self.ship else "keep_control"
