"""Read columns of any source as plain Python values."""

from sqlglot import exp

from liftwise.sources.backends.registry import connect


def read(source, **roles):
    """`read(path, number="spend", label="arm")` gives a list for each role, with None for an empty cell."""
    zone = roles.pop("zone", "UTC")
    where = roles.pop("where", None)
    with connect([source]) as engine:
        table = engine.open(source, needs=[] if where else list(roles.values()))

        def value(role, column):
            if role == "day":
                return engine.day(table.timestamp(column, zone), zone)
            return getattr(table, role)(column, *([zone] if role == "timestamp" else []))

        def build():
            values = [value(role, column).as_(f"as_{role}") for role, column in roles.items()]
            return (
                exp.select(*values).from_(table.relation).where(table.filter(where, zone) if where else None)
            )

        found = [[None if v != v else v for v in values.tolist()] for values in engine.run(build).values()]
    return found[0] if len(found) == 1 else found


def read_with_skipped(source, *columns):
    """Rows of labels, and how many rows the reader left out for each reason."""
    with connect([source]) as engine:
        table = engine.open(source, needs=columns)

        def build():
            labels = (table.label(column).as_(f"c{at}") for at, column in enumerate(columns))
            return exp.select(*labels).from_(table.relation)

        return list(zip(*engine.run(build).values(), strict=True)), table._whole.skipped
