"""`liftwise analyze`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from liftwise.api.analyze import run
from liftwise.api.batches import StudyTerms
from liftwise.cli.data_options import ColumnOptions, EventOptions, MetricOptions, ReadingOptions, study_of
from liftwise.cli.flags import Flags, as_flag, beside_a_file, flag, flags
from liftwise.cli.options import ArmOptions, RuleOptions, StakesOptions, priors, rule_of, stakes_of
from liftwise.cli.output import Output, progress_bar
from liftwise.core.errors import InputError
from liftwise.core.wording import joined
from liftwise.metrics.metric import both
from liftwise.scan.study import Study

_BESIDE_A_FILE = ("by", "primary", "where", "as_of")


@flags("Other", 5)
class OtherOptions(Flags):
    version: int | None = None
    "An earlier version of an experiment file, as it stood."
    show_sql: bool = False
    "Print the query instead of running it."
    dialect: str | None = None
    "For --show-sql: write for tables of the same names in another engine, such as bigquery."

    def print_sql(self, study: Study) -> None:
        from liftwise.scan.fetch import show_sql

        print(show_sql(study, self.dialect))


def analyze(
    *data: Annotated[str, Parameter(allow_leading_hyphen=False)],
    columns: ColumnOptions = ColumnOptions(),
    metrics: MetricOptions = MetricOptions(),
    log: EventOptions = EventOptions(),
    reading: ReadingOptions = ReadingOptions(),
    arms: ArmOptions = ArmOptions(),
    rule: RuleOptions = RuleOptions(),
    stakes: StakesOptions = StakesOptions(),
    output: Output = Output(),
    other: OtherOptions = OtherOptions(),
) -> None:
    """Analyse rows, rows of totals or event logs, or run an experiment file.

    liftwise analyze users.csv --arm variant --binary purchased --revenue revenue

    liftwise analyze checkout.toml

    The first metric decides, and --tolerance, --value, --prior and --lower-is-better apply to that one.

    Parameters
    ----------
    data
        Files or globs, - for standard input, a database URL, or one experiment file.
    """
    if other.dialect and not other.show_sql:
        raise InputError("--dialect is for --show-sql.")
    terms: dict[str, Any] = {}
    is_file = len(data) == 1 and data[0].lower().endswith(".toml")
    if is_file:
        _refuse_beside_file(columns, metrics, log, reading)
        study, terms = _experiment(data[0], other.version, columns.by, metrics.primary)
        rows = replace(study.rows, where=both(study.rows.where, columns.typed().get("where")))
        study = replace(study, rows=rows, scope=replace(study.scope, **log.typed()))
    elif other.version is not None:
        raise InputError("--version is for an experiment file, such as checkout.toml.")
    else:
        study = study_of(data, columns, metrics, log, reading)
    study = _with_primary_set(study, metrics.primary, arms)
    if other.show_sql:
        return other.print_sql(study)
    typed = {
        **arms.typed(),
        "primary": metrics.primary,
        "rule": rule_of(rule, terms.get("rule")),
        "stakes": stakes_of(stakes, terms.get("stakes")),
    }
    terms |= {name: value for name, value in typed.items() if value is not None}
    with progress_bar("Scanning") as progress:
        analyses = run(study, progress=progress, **terms)
    source = joined([Path(each).name for each in data if "://" not in each])
    return output.show(analyses, source, beside_a_file if is_file else as_flag)


def _experiment(
    path: str, version: int | None, by: Sequence[str], primary: str | None
) -> tuple[Study, dict[str, Any]]:
    from liftwise.api.experiment import Experiment

    experiment = Experiment.load(path)
    study, terms = experiment.study(version), experiment.terms(version)
    first, *others = study.metrics
    if primary not in (None, first.name):  # the file's tolerance and value are in its first metric's units
        terms["rule"] = replace(experiment.rule, tolerance=None)
        if experiment.stakes:
            first = replace(first, value=experiment.stakes.value or first.value)
            terms["stakes"] = replace(experiment.stakes, value=None)
    return replace(study, metrics=[first, *others], by=[*study.by, *by]), terms


def _with_primary_set(study: Study, primary: str | None, arms: ArmOptions) -> Study:
    first = StudyTerms(primary=primary).deciding(study.metrics)
    prior: Any = priors(arms.prior) or first.prior
    typed = replace(first, lower_is_better=arms.lower_is_better or first.lower_is_better, prior=prior)
    return replace(study, metrics=[typed if metric is first else metric for metric in study.metrics])


def _refuse_beside_file(*groups: Any) -> None:
    for group in groups:
        for field in fields(group):
            if (value := getattr(group, field.name)) != field.default and field.name not in _BESIDE_A_FILE:
                name = value[0].split("=")[0] if field.name == "named" else flag(field.name)
                cause = f"{name} describes the data, and an experiment file does that for itself."
                raise InputError(f"{cause} Leave it out.")
