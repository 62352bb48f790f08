"""Prints the seconds that tea-tasting takes for a p95, with so many resamples."""

import sys
import time

import pyarrow.parquet as pq
import tea_tasting as tt

rows = pq.read_table(sys.argv[1], columns=["variant", "load_ms"])
# Its default interval, BCa, adds a pass for each row, which would not end.
p95 = tt.Quantile("load_ms", 0.95, n_resamples=int(sys.argv[2]), method="percentile", batch=10)
start = time.perf_counter()
tt.Experiment(p95=p95).analyze(rows, control="control")
print(time.perf_counter() - start)
