"""From a study to one query, its cells, and their totals."""
