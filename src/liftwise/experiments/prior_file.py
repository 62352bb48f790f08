"""A prior on lift as a small JSON file, for experiments to share."""

import dataclasses
import json
import os
from pathlib import Path

from liftwise.core.errors import InputError
from liftwise.core.files import is_stream, write_file
from liftwise.core.places import named
from liftwise.core.wording import listed
from liftwise.experiments import storage
from liftwise.inference.priors import LiftPrior
from liftwise.metrics.metric import Metric

KEYS = {1: ("scale", "df"), 2: ("scale", "df", "centre")}  # by format
MAX_BYTES = 100_000


def save_prior(prior: LiftPrior, path: str | os.PathLike[str]) -> None:
    """Write the prior all at once. Only an earlier prior is ever replaced."""
    if not isinstance(prior, LiftPrior):
        raise InputError(f"only a LiftPrior can be saved; got {prior!r:.80}.")
    path = Path(path)
    # The older format where it is enough, so that older releases can read the file.
    content = json.dumps({"format": 2 if prior.centre else 1, **prior.to_dict()}, indent=2) + "\n"

    def replace(old: str) -> str:
        if old.strip():
            try:
                _parse(old)
            except InputError as error:
                cause = f"{named(path)} was left as it is, since {error}"
                raise InputError(f"{cause} Choose another name.") from None
        return content

    if os.path.isfile(path) and not is_stream(path):  # noqa: PTH113 - Path raises where it may not look
        storage.update(path, replace)
    else:
        write_file(path, content)


def load_prior(path: str | os.PathLike[str]) -> LiftPrior:
    """Read a prior that `save_prior` or `liftwise priors` wrote."""
    try:
        with Path(path).open("rb") as file:
            return _parse(file.read(MAX_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the prior {named(path)}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"cannot read the prior {named(path)}: {error}") from None


def with_saved_prior(metric: Metric) -> Metric:
    """With the prior itself, where an experiment file gave only its path."""
    prior: object = metric.prior
    return dataclasses.replace(metric, prior=load_prior(prior)) if isinstance(prior, Path) else metric


def _parse(content: str | bytes) -> LiftPrior:
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict) or "format" not in saved:
        raise InputError("it is not a prior as `liftwise priors` writes one.")
    if saved["format"] not in [*KEYS]:
        raise InputError(
            f"it has format {saved['format']!r:.20}, but liftwise reads up to {max(KEYS)}. Upgrade liftwise."
        )
    keys = KEYS[saved["format"]]
    if saved.keys() != {"format", "family", *keys} or saved["family"] != "lift":
        raise InputError(f'it must hold "format", "family": "lift", {listed(keys)}, and no other key.')
    return LiftPrior(**{key: saved[key] for key in keys})
