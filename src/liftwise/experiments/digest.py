"""A digest of all that an experiment's result depends on, other than its data."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from liftwise.core.errors import InputError
from liftwise.experiments.definition import Definition
from liftwise.experiments.prior_file import with_saved_prior
from liftwise.metrics.metric import Metric

_OF_NO_EFFECT = ("memory_limit", "timeout")


def digest(definition: Definition, folder: Path) -> str:
    """Comments, notes and the owner leave it as it is. So does moving the project's `folder`."""
    number = len(definition.versions)
    study = definition.study_of(number)
    splits = definition.version(number).splits if number else []
    study = replace(study, metrics=[*map(_resolved, study.metrics)])
    parts = [study, splits, definition.rule, definition.stakes, definition.level]
    return hashlib.sha256(ascii(_plain(parts, folder)).encode()).hexdigest()


def _resolved(metric: Metric) -> Metric:
    with suppress(InputError):
        return with_saved_prior(metric)
    return metric


def _plain(value: Any, folder: Path) -> Any:
    """Options at their defaults are left out, so that a release which adds one changes no digest."""
    if is_dataclass(value):
        given = {
            each.name: getattr(value, each.name)
            for each in fields(value)
            if getattr(value, each.name) != each.default and each.name not in _OF_NO_EFFECT
        }
        return type(value).__name__, _plain(given, folder)
    if isinstance(value, Mapping):
        return sorted((key, _plain(item, folder)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item, folder) for item in value]
    return os.path.relpath(value, folder) if isinstance(value, Path) else str(value)
