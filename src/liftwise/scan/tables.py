"""A study's tables, opened so that their ids join and their rows can see the attributes."""

from collections.abc import Iterable
from functools import partial

from sqlglot import exp, select

from liftwise.core.errors import InputError
from liftwise.core.messages import worded
from liftwise.scan.recipe import Recipe
from liftwise.sources import Source
from liftwise.sources.backends.engine import Engine
from liftwise.sources.filters import operands
from liftwise.sources.parts import shown
from liftwise.sources.table import WHOLE, SourceTable

Id = tuple[SourceTable, str]


class Tables:
    def __init__(self, recipe: Recipe, engine: Engine) -> None:
        study, rows = recipe.study, recipe.study.rows
        attributes, identities, visitors = study.attributes, study.identities, study.visitors
        self._engine = engine
        self.attributes = self._open(attributes.source, attributes.unit) if attributes else None

        def opened(source: Source, own: list[str | None], others: Iterable[str | None]) -> SourceTable:
            beside = self.attributes
            return self._open(
                source, *own, *(name for name in columns_in(others) if not (beside and beside.has(name)))
            )

        described = [*study.by, *recipe.known, *(read.column for read in recipe.reads_of(None))]
        self.rows = opened(rows.source, [rows.arm, rows.unit, rows.count, rows.test, rows.time], described)
        # Where the rows are their own events, they are here under None.
        self.events: dict[str | None, SourceTable] = {
            name: opened(
                log.source,
                [log.unit, log.time, log.name, log.id],
                (read.column for read in recipe.reads_of(name)),
            )
            for name, log in study.tables.items()
            if recipe.reads_of(name)
        } or {None: self.rows}
        self.visitors = (
            self._open(visitors.source, visitors.arm or rows.arm, visitors.count) if visitors else None
        )
        self.identities = (
            self._open(identities.source, identities.unit, identities.alias) if identities else None
        )

        self.ids: list[Id] = [(self.rows, rows.unit)] if rows.unit else []
        self.ids += [(table, study.tables[name].unit) for name, table in self.events.items() if name]
        if identities and self.identities:
            self.ids += [(self.identities, identities.unit), (self.identities, identities.alias)]
        if attributes and self.attributes:
            self.ids.append((self.attributes, attributes.unit))
            self._refuse_twice(self.attributes, attributes.unit)
            for name in dict.fromkeys([None, *self.events]):
                part, table = (study.tables[name], self.events[name]) if name else (rows, self.rows)
                used = [each for read in recipe.reads_of(name) for each in (read.column, read.rows.where)]
                used = [part.where, *used, *(() if name else described)]
                if all(map(table.has, columns_in(used))):
                    continue
                if name and identities:
                    raise InputError(
                        f"{table.name} may hold aliases, which have no attributes. ",
                        worded("Filter the exposures on attributes, with `where`, or segment by them."),
                    )
                table.attach(self.attributes, partial(self._same, (table, str(part.unit)), self.ids[-1]))

    def id(self, table: SourceTable, column: str | None) -> exp.Expr:
        """An id, in a type that it has in every table."""
        assert column
        peers = self.ids
        if (table, column) not in peers:  # a session's, say
            peers = [(other, column) for other in (self.rows, *self.events.values()) if other.has(column)]
        own = table.stored(column)

        def difference(peer: Id) -> tuple[bool, ...]:
            other = peer[0].stored(peer[1])
            return (
                (other.kind in WHOLE) != (own.kind in WHOLE),
                other.type == "citext",
                other.type != own.type,
            )

        return table.id(column, match=max(peers, key=difference) if len(peers) > 1 else None)

    @property
    def ids_are_text(self) -> bool:
        return any(table.stored(column).kind not in WHOLE for table, column in self.ids)

    def _open(self, source: Source, *needs: str | None) -> SourceTable:
        return self._engine.open(source, needs=[column for column in dict.fromkeys(needs) if column])

    def _same(self, one: Id, other: Id) -> exp.Expr:
        return self.id(*one).eq(self.id(*other))

    def _refuse_twice(self, table: SourceTable, column: str) -> None:
        def build() -> exp.Query:
            ids = select(self.id(table, column).as_("unit_id")).from_(table.relation).subquery("ids")
            twice = select("CAST(unit_id AS TEXT) AS twice").from_(ids).where("unit_id IS NOT NULL")
            return twice.group_by("unit_id").having("COUNT(*) > 1").order_by("twice").limit(1)

        for unit in self._engine.run(build)["twice"]:
            raise InputError(
                f"{table.name} has several rows for {shown(unit)} in {column!r}, "
                "and attributes need one row a unit. "
                "Keep each unit's row from before the test."
            )


def columns_in(texts: Iterable[str | None]) -> list[str]:
    """The columns that these names, formulas and conditions use."""
    return [name for text in texts if text for name in operands(text) or [text]]
