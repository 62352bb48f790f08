"""The form in which any layer reports what it verified or assumed."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "warn", "fail"]


@dataclass(frozen=True)
class Check:
    """One health check or stated assumption. A failed check makes the verdict `invalid`."""

    name: str
    status: Status
    message: str

    def __getitem__(self, key: str) -> str:
        """Read like its JSON record: `check["status"]` is `check.status`."""
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, str]:
        return {"name": self.name, "status": self.status, "message": self.message}
