"""The foundation SDK's models."""

import warnings

# The SDK would have us use the v2 schema, which Grafana 11 and older cannot import.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from grafana_foundation_sdk.models import bargauge, common, prometheus, stat, table, timeseries
    from grafana_foundation_sdk.models import dashboard as model

__all__ = ["bargauge", "common", "model", "prometheus", "stat", "table", "timeseries"]
