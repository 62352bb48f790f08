"""Plain records in; tables, JSON, charts and pages out. Formats, never computes."""
