"""`liftwise priors`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from liftwise.api.analyze import run
from liftwise.api.priors import learn_prior
from liftwise.cli.data_options import ColumnOptions, EventOptions, MetricOptions, ReadingOptions, study_of
from liftwise.cli.output import print_blocks, progress_bar
from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.decisions.rule import Rule
from liftwise.experiments.prior_file import save_prior
from liftwise.reporting.blocks import Text
from liftwise.reporting.export import document


def priors(
    *data: Annotated[str, Parameter(allow_leading_hyphen=False)],
    columns: ColumnOptions = ColumnOptions(),
    metrics: MetricOptions = MetricOptions(),
    log: EventOptions = EventOptions(),
    reading: ReadingOptions = ReadingOptions(),
    split: str | None = None,
    out: Path | None = None,
    json: Annotated[bool, Parameter(show_default=False)] = False,
) -> None:
    """Learn a prior on lift from past tests. Give all of them, the losers too.

    liftwise priors past.csv --test test --arm arm --count visitors --binary orders --out prior.json

    Parameters
    ----------
    data
        Files or globs, - for standard input, or a database URL.
    split
        The planned shares, or `any` where they varied. Tests that fail the split check are left out.
    out
        Save the prior to this file, for --prior or an experiment file.
    json
        Print JSON, unrounded.
    """
    study = study_of(data, columns, metrics, log, reading)
    if study.rows.test is None:
        raise InputError("name the column that tells the past tests apart, as in --test experiment_id.")
    if len(study.metrics) > 1 or columns.by:
        raise InputError("a prior is learned for one metric over all units. Name one, and leave out --by.")
    with progress_bar("Scanning") as progress:
        shares = None if split is None else grammar.split(split)
        study, no_days = replace(study, timeline=False), Rule(min_days=0)
        learned = learn_prior(run(study, split=shares, rule=no_days, progress=progress))
    if out is not None:
        save_prior(learned.prior, out)
    if json:
        print(document(learned.to_dict(), indent=None))
        return
    use = f"Saved. Use it with --prior {out}" if out else "Save it with --out prior.json"
    print_blocks([*map(Text, learned.sentences), Text(use, quiet=True)])
