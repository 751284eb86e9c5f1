"""Grafana dashboards, their provisioning files, and the code that writes them."""
