"""tea-tasting's analysis of the benchmark's Parquet rows, as a whole process."""

import sys

import polars
import tea_tasting as tt

experiment = tt.Experiment(
    purchased=tt.Mean("purchased"),
    revenue=tt.Mean("revenue"),
    load_ms=tt.Mean("load_ms"),
    orders_per_session=tt.RatioOfMeans("orders", "sessions"),
)
print(experiment.analyze(polars.scan_parquet(sys.argv[1]), control="control"))
