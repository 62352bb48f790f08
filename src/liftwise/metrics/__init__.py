"""One module a kind of metric. Python, TOML, the command line, HTTP and forms all read this registry."""

from liftwise.metrics import binary, numeric, ratio, revenue

KINDS = {kind.name: kind for kind in (binary.BINARY, numeric.NUMERIC, revenue.REVENUE, ratio.RATIO)}
PLAIN = numeric.NUMERIC  # what a bare column is, as one side of a ratio
