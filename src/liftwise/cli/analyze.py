"""`liftwise analyze`."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

from cyclopts import Group, Parameter

from liftwise.api.analyze import run
from liftwise.api.batches import Terms
from liftwise.cli.data_options import ColumnOptions, EventOptions, MetricOptions, ReadingOptions, study_of
from liftwise.cli.options import ArmOptions, RuleOptions, StakesOptions
from liftwise.cli.output import Output, progress_bar
from liftwise.data.study import Study
from liftwise.errors import InputError


@Parameter(name="*", group=Group("Other", sort_key=5))
@dataclass(frozen=True, kw_only=True)
class OtherOptions:
    version: int | None = None
    "An earlier version of an experiment file, as it stood."
    show_sql: Annotated[bool, Parameter(show_default=False)] = False
    "Print the query instead of running it."
    dialect: str | None = None
    "For --show-sql, such as bigquery or snowflake."

    def print_sql(self, study: Study) -> None:
        from liftwise.data.scan import show_sql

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
        Files or globs, - for standard input, a postgresql:// URL, or one experiment file.
    """
    if other.dialect and not other.show_sql:
        raise InputError("--dialect is for --show-sql.")
    if len(data) == 1 and data[0].lower().endswith(".toml"):
        from liftwise.api.experiment import Experiment

        _refuse_beside_file(columns, metrics, log, reading, replace(arms, level=None))
        experiment = Experiment.load(data[0])
        if other.show_sql:
            return other.print_sql(experiment.study(other.version))
        typed_rule, typed_stakes = rule.build(experiment.rule), stakes.build(experiment.stakes)
        with progress_bar("Scanning") as progress:
            analysis = experiment.analyze(
                other.version, rule=typed_rule, stakes=typed_stakes, level=arms.level, progress=progress
            )
        return output.show(analysis.records)

    if other.version is not None:
        raise InputError("--version is for an experiment file, such as checkout.toml.")
    study = _with_primary_set(study_of(data, columns, metrics, log, reading), metrics.primary, arms)
    if other.show_sql:
        return other.print_sql(study)
    with progress_bar("Scanning") as progress:
        analyses = run(
            study,
            control=arms.control,
            split=arms.planned_split(),
            rule=rule.build(),
            stakes=stakes.build(),
            level=0.9 if arms.level is None else arms.level,
            primary=metrics.primary,
            progress=progress,
        )
    return output.show(analyses.records)


def _with_primary_set(study: Study, primary: str | None, arms: ArmOptions) -> Study:
    first = Terms(primary=primary).deciding(study.metrics)
    prior: Any = arms.priors()
    typed = replace(first, lower_is_better=arms.lower_is_better or first.lower_is_better, prior=prior)
    return replace(study, metrics=[typed if metric is first else metric for metric in study.metrics])


def _refuse_beside_file(*groups: Any) -> None:
    for group in groups:
        for field in fields(group):
            if (value := getattr(group, field.name)) != field.default:
                flag = (
                    value[0].split("=")[0] if field.name == "named" else f"--{field.name.replace('_', '-')}"
                )
                raise InputError(f"an experiment file says that for itself: set {flag} there, not here.")
