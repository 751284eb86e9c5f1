"""The Prometheus rules, rendered from the table of thresholds."""
