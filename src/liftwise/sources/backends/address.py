"""A database's URL, taken apart. No message here quotes it, since it may hold a password."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from liftwise.core.errors import InputError


def unreadable(example: str, variable: str) -> InputError:
    return InputError(
        f"the database URL cannot be read. Write {example}, "
        f"and put the password in {variable} or percent-encode it."
    )


class Address:
    """Every secret that it gives out is added to `secrets`, to be struck from the driver's messages."""

    def __init__(self, url: str, secrets: list[str]) -> None:
        self.url = re.sub(r"^(\w+)\+\w+://", r"\1://", url.strip())  # SQLAlchemy's way of naming a driver
        self.secrets = secrets
        # A bare @ or / in a password leaves pieces of it in the host, port or database, which errors show.
        self.is_garbled = bool(re.match(r"\w+://([^/]*@[^/]*@|[^/@]*:[^/@]*[/?#][^?]*@)", self.url))

    def arguments(self, example: str, variable: str, *, path: str, options: str = "") -> dict[str, str]:
        """The host, port, user and password that are given, with the parts of the `path` and the `options`.

        The password is the URL's, or else the environment `variable`'s.
        """
        try:
            parts = urlsplit(self.url)
            port = parts.port
        except ValueError:
            raise unreadable(example, variable) from None
        steps = [unquote(step) for step in parts.path.split("/") if step]
        if self.is_garbled or not parts.hostname or len(steps) > len(path.split()):
            raise unreadable(example, variable)
        given = dict(parse_qsl(parts.query))
        if not given.keys() <= {*options.split()}:
            known = f"only {', '.join(options.split())}" if options else "no options"
            raise InputError(
                f"this URL takes {known} after its ?. For others, pass your own connection in Python."
            )
        password = unquote(parts.password or "") or os.environ.get(variable, "")
        self.secrets += filter(None, [password])
        named = {"host": parts.hostname, "port": str(port or ""), "user": unquote(parts.username or "")}
        found = named | {"password": password} | dict(zip(path.split(), steps, strict=False)) | given
        return {name: value for name, value in found.items() if value}

    def file(self) -> str:
        """A path as it is, or from scheme:///path, which may be relative as in SQLAlchemy."""
        _, is_url, path = self.url.partition("://")
        paths = [unquote(path).removeprefix("/"), unquote(path)] if is_url else [self.url]
        for each in filter(None, paths):
            if Path(each).exists():
                return each
        raise InputError(f"there is no database at {paths[-1]!r}.")
