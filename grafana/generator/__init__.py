"""Builds the dashboards in `grafana/dashboards/` from the table of thresholds."""
