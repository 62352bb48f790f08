"""One module a kind of metric. Python, TOML, the command line, HTTP and forms all read this registry."""

from liftwise.metrics import binary, funnel, numeric, quantile, ratio, revenue

KINDS = {
    kind.name: kind
    for kind in (
        binary.BINARY,
        numeric.NUMERIC,
        revenue.REVENUE,
        ratio.RATIO,
        quantile.QUANTILE,
        funnel.FUNNEL,
    )
}
PLAIN = numeric.NUMERIC  # what a bare column is, as one side of a ratio
